unit_tests = {'lifetimes': [engine_dep, libm, threads], 'self_check': [engine_dep, libm]}
if fftw.found() and fftw_double.found()
  unit_tests += {'cpu_plans': [engine_dep, libm]}
endif
