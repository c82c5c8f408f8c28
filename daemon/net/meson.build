net_dep = declare_dependency(dependencies: [stream_dep, web_dep])
