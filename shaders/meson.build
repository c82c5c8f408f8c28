glslang = find_program('glslangValidator', 'glslang')

shader_names = [
  'average', 'bands', 'copy_doubles', 'copy_floats', 'cross', 'dct8', 'encode', 'filter', 'fused',
  'largest', 'light', 'merge', 'mix', 'multiply', 'pad', 'planes', 'reassign', 'resample',
  'spectrum', 'spectrum_bands', 'taps', 'view', 'window',
]

# Each becomes a list of SPIR-V words, and a C file that includes the list.
shader_sources = []
foreach name : shader_names
  shader_sources += custom_target(
    name + '.spv.inc',
    input: name + '.comp',
    output: name + '.spv.inc',
    depfile: name + '.spv.d',
    command: [
      glslang, '--quiet', '--target-env', 'vulkan1.1', '-x',
      '--depfile', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@',
    ],
  )
  shader_sources += configure_file(
    input: 'embed.c.in',
    output: name + '_shader.c',
    configuration: {'name': name},
  )
endforeach

configure_file(
  input: 'shader_list.h.in',
  output: 'shader_list.h',
  configuration: {'names': '_shader, '.join(shader_names)},
)
shaders_dep = declare_dependency(include_directories: '.')
