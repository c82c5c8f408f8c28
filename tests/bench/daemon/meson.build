rig_dep = declare_dependency(
  link_with: static_library(
    'rig',
    files('noise.c', 'options.c', 'pump.c', 'subject.c', 'tap.c'),
    dependencies: base_dep,
    build_by_default: false,
  ),
  dependencies: [base_dep, engine_dep],
)

daemon_benchmarks = []
foreach name : ['channels', 'clients', 'latency', 'start']
  daemon_benchmarks += executable(name, name + '.c', dependencies: rig_dep, build_by_default: false)
endforeach
alias_target('daemon-benchmarks', spectrad, daemon_benchmarks)
