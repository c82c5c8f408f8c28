vulkan = dependency('vulkan', version: '>= 1.1')

# glslang is C++, often static, and has had fewer parts with each release.
glslang_libraries = [cc.find_library('glslang')]
foreach name : [
  'MachineIndependent', 'GenericCodeGen', 'OSDependent', 'OGLCompiler',
  'SPIRV', 'SPIRV-Tools-opt', 'SPIRV-Tools',
]
  glslang_libraries += cc.find_library(name, required: false)
endforeach
glslang_libraries += cc.find_library('stdc++')

# Releases before 1.3.4 compute some sizes wrongly, and 1.3.4 is the first with this option.
vkfft_probe = '''
  #define VKFFT_BACKEND 0
  #include <vkFFT.h>
  VkFFTConfiguration configuration = {.forceCallbackVersionRealTransforms = 1};
'''
vkfft_fetched = '../../../.deps/vkfft/usr/include'
if import('fs').exists(vkfft_fetched / 'vkFFT.h')
  vkfft = declare_dependency(include_directories: include_directories(vkfft_fetched, is_system: true))
elif cc.compiles(vkfft_probe, args: '-fsyntax-only', dependencies: vulkan, name: 'VkFFT 1.3.4')
  vkfft = declare_dependency()
else
  message('VkFFT 1.3.4 is not installed; tools/run fetches it on Debian and Ubuntu')
  vkfft = subproject('vkfft').get_variable('vkfft_dep').as_system()
endif

# VkFFT only writes GLSL on the host, so it is built for a short compile and without sanitizers.
vkfft_lib = static_library(
  'vkfft',
  'fft.c',
  include_directories: includes,
  dependencies: [vkfft, vulkan, shaders_dep],
  c_args: [is_sanitized ? '-O0' : '-O1', '-g1', '-fno-sanitize=all'] + cc.get_supported_arguments(
    '-Wno-format-overflow', '-Wno-maybe-uninitialized', '-Wno-restrict',
  ),
  pic: true,
)

engine_objects += vkfft_lib.extract_all_objects(recursive: false)
engine_needs += [vulkan, glslang_libraries, shaders_dep]
engine_sources += shader_sources
engine_sources += files(
  'adapters.c',
  'backend.c',
  'bands.c',
  'batch.c',
  'buffer.c',
  'checked_fft.c',
  'command_recorder.c',
  'fft_resources.c',
  'gpu.c',
  'memory.c',
  'memory_types.c',
  'pieces.c',
  'pipeline.c',
  'plan.c',
  'plan_filter.c',
  'plan_fourier.c',
  'plan_separable.c',
  'plan_view.c',
  'planes.c',
  'row_plans.c',
  'stft.c',
  'transform_fused.c',
  'transform_reassigned.c',
  'transform_vkfft.c',
)
