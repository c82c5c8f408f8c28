project(
  'spectrad',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2', 'debug=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSPECTRAD_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wformat=2',
    '-Wvla',
    '-fvisibility=hidden',
  ),
  language: 'c',
)

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

# Instrumented code is not vectorised, so optimising it hard would only slow the build.
is_sanitized = get_option('b_sanitize') != 'none'
hot_loop_optimization = is_sanitized ? '1' : '3'
kernel_args = [
  '-O' + hot_loop_optimization, '-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast',
]

# base/processor_features.h checks that the processor has these instructions.
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  instruction_sets += {
    'avx2': avx2,
    'avx512': avx2 + [
      '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512',
    ],
  }
endif

includes = include_directories('include', 'daemon')
threads = dependency('threads')
libm = cc.find_library('m')
jansson = dependency('jansson')

# Each room defines NAME_dep, and may use only the rooms before it.
subdir('daemon/base')
subdir('daemon/analysis')
subdir('daemon/settings')
if get_option('fuzz')
  subdir('tests/fuzz')
  subdir_done()
endif
subdir('shaders')
subdir('daemon/engine')
subdir('daemon/codec')
subdir('daemon/figure')
subdir('daemon/compute')
subdir('daemon/audio')
subdir('daemon/archive')
subdir('daemon/job')
subdir('daemon/stream')
subdir('daemon/monitor')
subdir('daemon/web')
subdir('daemon/net')
subdir('daemon/mqtt')
subdir('daemon/api')
subdir('daemon/cli')

# Defined here, so that it is built as build/spectrad.
spectrad = executable('spectrad', 'daemon/cli/main.c', dependencies: cli_dep, install: true)

install_headers('include/spectrad.h')
import('pkgconfig').generate(
  name: 'spectrad',
  description: 'Batched Fourier transforms on Vulkan or FFTW',
  # As flags: given the target, Meson would make users install the headers of all that it links.
  libraries: ['-L${libdir}', '-lspectrad'],
)

# Laid out as here, so that the pages' links hold.
docdir = get_option('datadir') / 'doc/spectrad'
install_data('LICENSE', 'NOTICE', 'README.md', 'CHANGELOG.md', install_dir: docdir)
install_subdir('docs', install_dir: docdir, exclude_directories: 'man')
install_subdir('examples', install_dir: docdir)
subdir('docs/man')
subdir('config')

subdir('tests')
