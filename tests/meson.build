subdir('bench/daemon')
subdir('bench/overview')

cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

subdir('faults')

# A room's folder adds 'NAME': DEPENDENCY for each of its test_NAME.c.
foreach room : [
  'base', 'analysis', 'settings', 'engine', 'codec', 'figure', 'compute',
  'audio', 'archive', 'job', 'stream', 'monitor', 'net', 'mqtt', 'cli',
]
  unit_tests = {}
  subdir('unit' / room)
  foreach name, needs : unit_tests
    program = executable(
      'test_' + name,
      'unit' / room / 'test_' + name + '.c',
      dependencies: [needs, cmocka],
      build_by_default: false,
    )
    test(name, program, suite: room, timeout: 300)
  endforeach
endforeach
