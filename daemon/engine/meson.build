engine_dep = declare_dependency(dependencies: error_dep)
