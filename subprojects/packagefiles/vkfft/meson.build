project('vkfft', version: '1.3.4', license: 'MIT')

vkfft_dep = declare_dependency(
  include_directories: include_directories('vkFFT', 'shim', is_system: true),
  version: meson.project_version(),
)
