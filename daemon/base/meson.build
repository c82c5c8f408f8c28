# The library needs errors and threads too, and nothing else from here.
core_lib = static_library(
  'core',
  'error.c',
  'thread.c',
  include_directories: includes,
  dependencies: threads,
  pic: true,
)
core_dep = declare_dependency(
  link_with: core_lib,
  include_directories: includes,
  dependencies: threads,
)

base_sources = files(
  'address_types.c',
  'analysis_format.c',
  'analysis_options.c',
  'analysis_params.c',
  'analysis_spec.c',
  'analysis_table.c',
  'analysis_types.c',
  'float_text.c',
  'analysis_work.c',
  'command_line.c',
  'correction.c',
  'correction_line.c',
  'frequency_axis.c',
  'histogram.c',
  'ini.c',
  'json.c',
  'log.c',
  'metrics.c',
  'option.c',
  'option_types.c',
  'path.c',
  'process_metrics.c',
  'recovery.c',
  'rfc3339.c',
  'secret_file.c',
  'settings.c',
  'settings_draft.c',
  'settings_print.c',
  'settings_publish.c',
  'settings_reload.c',
  'settings_table.c',
  'text.c',
  'text_file.c',
  'units.c',
  'weighting.c',
)
base_uses = [core_dep, jansson, libm]
base_lib = static_library('base', base_sources, dependencies: base_uses)
base_dep = declare_dependency(link_with: base_lib, dependencies: base_uses)
