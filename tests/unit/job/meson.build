unit_tests += {'levels': job_dep, 'peaks': job_dep}
