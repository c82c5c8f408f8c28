stream_dep = declare_dependency(dependencies: audio_dep)
