unit_tests = {'lifetimes': [engine_dep, libm, threads], 'self_check': [engine_dep, libm]}
