shared_module(
  'vulkan_faults',
  'vulkan_faults.c',
  dependencies: [vulkan.partial_dependency(compile_args: true), cc.find_library('dl', required: false)],
  c_args: '-fvisibility=default',
  override_options: 'b_sanitize=none',
)

shared_module(
  'fake_memory',
  'fake_memory.c',
  dependencies: [vulkan.partial_dependency(compile_args: true), cc.find_library('dl', required: false)],
  c_args: '-fvisibility=default',
  override_options: 'b_sanitize=none',
)

shared_module(
  'system_faults',
  'system_faults.c',
  dependencies: cc.find_library('dl', required: false),
  c_args: '-fvisibility=default',
  override_options: 'b_sanitize=none',
)

shared_module(
  'mock_cards',
  'mock_cards.c',
  dependencies: [dependency('alsa'), cc.find_library('m')],
  c_args: ['-fvisibility=default', '-DPIC'],
  override_options: 'b_sanitize=none',
)
