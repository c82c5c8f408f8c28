audio_dep = declare_dependency(dependencies: [base_dep, engine_dep])
