codec_needs = [base_dep, engine_dep, dependency('sndfile')]
codec_lib = static_library('codec', 'audio_reader.c', dependencies: codec_needs)
codec_dep = declare_dependency(link_with: codec_lib, dependencies: codec_needs)
