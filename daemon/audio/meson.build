# Wider vectors than AVX2's would only wait for the cache.
screening_kernels = []
foreach name, flags : instruction_sets
  if name != 'avx512'
    screening_kernels += static_library(
      'screening_' + name,
      'screening.c',
      include_directories: includes,
      c_args: flags + kernel_args + ['-DSCREENING_KERNEL=screen_' + name],
    ).extract_all_objects(recursive: false)
  endif
endforeach

audio_needs = [
  codec_dep,
  settings_dep,
  dependency('portaudio-2.0'),
  dependency('alsa'),
]
audio_lib = static_library(
  'audio',
  'copier.c',
  'follower.c',
  'follower_pool.c',
  'input_thread.c',
  'live_clock.c',
  'reader.c',
  'reader_file.c',
  'reader_source.c',
  'retention.c',
  'ring.c',
  'source.c',
  'source_set.c',
  'timeline.c',
  'inputs/capture.c',
  'inputs/capture_devices.c',
  'inputs/capture_process.c',
  'inputs/input_command.c',
  'inputs/input_demo.c',
  'inputs/input_device.c',
  'inputs/input_file.c',
  'inputs/input_folder.c',
  'inputs/input_pipe.c',
  'inputs/player.c',
  'inputs/raw_input.c',
  objects: screening_kernels,
  dependencies: audio_needs,
)
audio_dep = declare_dependency(link_with: audio_lib, dependencies: audio_needs)
