web_dep = declare_dependency()
