# The library needs errors too, and nothing else from here.
error_lib = static_library('error', 'error.c', include_directories: includes, pic: true)
error_dep = declare_dependency(link_with: error_lib, include_directories: includes)

base_dep = declare_dependency(dependencies: [error_dep, jansson, libm, threads])
