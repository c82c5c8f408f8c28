compute_needs = [settings_dep, engine_dep]
compute_lib = static_library(
  'compute',
  'context.c',
  'plan_cache.c',
  'recovery.c',
  'timings.c',
  dependencies: compute_needs,
)
compute_dep = declare_dependency(link_with: compute_lib, dependencies: compute_needs)
