# The library needs errors too, and nothing else from here.
error_lib = static_library('error', 'error.c', include_directories: includes, pic: true)
error_dep = declare_dependency(link_with: error_lib, include_directories: includes)

base_sources = files(
  'json.c',
  'log.c',
  'text.c',
)
base_uses = [error_dep, jansson, libm, threads]
base_lib = static_library('base', base_sources, dependencies: base_uses)
base_dep = declare_dependency(link_with: base_lib, dependencies: base_uses)
