unit_tests += {'bench_check': cli_dep}
