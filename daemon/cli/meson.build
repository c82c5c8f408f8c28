cli_sources = files(
  'advice.c',
  'bench.c',
  'bench/pictures.c',
  'bench/session.c',
  'bench/spectra.c',
  'bench/spectra_check.c',
  'bench/workloads.c',
  'check.c',
  'devices.c',
  'files.c',
  'offline.c',
  'reload.c',
  'serve.c',
  'service_manager.c',
)
libsystemd = dependency('libsystemd', required: get_option('systemd'))
cli_needs = [api_dep, job_dep, audio_dep, engine_dep, base_dep, libsystemd]
cli_lib = static_library(
  'cli',
  cli_sources,
  dependencies: cli_needs,
  c_args: libsystemd.found() ? '-DHAVE_LIBSYSTEMD' : [],
)
cli_dep = declare_dependency(link_with: cli_lib, dependencies: cli_needs)
