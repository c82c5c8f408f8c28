subdir('bench/daemon')

cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

subdir('faults')

# A layer's folder adds 'NAME': DEPENDENCY for each of its test_NAME.c.
foreach layer : ['base', 'engine', 'codec', 'audio', 'stream', 'job', 'net']
  unit_tests = {}
  subdir('unit' / layer)
  foreach name, needs : unit_tests
    program = executable(
      'test_' + name,
      'unit' / layer / 'test_' + name + '.c',
      dependencies: [needs, cmocka],
      build_by_default: false,
    )
    test(name, program, suite: layer, timeout: 300)
  endforeach
endforeach
