glslang = find_program('glslangValidator', 'glslang')

# Each becomes a list of SPIR-V words, which engine/vulkan/shaders.c includes.
shader_words = []
foreach name : ['encode', 'fused', 'merge', 'mix', 'spectrum', 'window']
  shader_words += custom_target(
    name + '.spv.inc',
    input: name + '.comp',
    output: name + '.spv.inc',
    depfile: name + '.spv.d',
    command: [
      glslang, '--quiet', '--target-env', 'vulkan1.1', '-x',
      '--depfile', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@',
    ],
  )
endforeach
shaders_dep = declare_dependency(sources: shader_words, include_directories: '.')
