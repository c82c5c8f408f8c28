audio_needs = [
  codec_dep,
  dependency('portaudio-2.0'),
  cc.find_library('dl', required: false),
]
audio_lib = static_library(
  'audio',
  'capture.c',
  'capture_devices.c',
  'copier.c',
  'input_demo.c',
  'input_device.c',
  'input_file.c',
  'input_pipe.c',
  'player.c',
  'retention.c',
  'ring.c',
  'roster.c',
  'source.c',
  'source_reload.c',
  'source_writer.c',
  'system.c',
  'thread.c',
  'time_log.c',
  'timeline.c',
  dependencies: audio_needs,
)
audio_dep = declare_dependency(link_with: audio_lib, dependencies: audio_needs)
