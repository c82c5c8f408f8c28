job_sources = files(
  'array.c',
  'audio.c',
  'engines.c',
  'frames.c',
  'image.c',
  'image_operand.c',
  'image_options.c',
  'image_shape.c',
  'image_transform.c',
  'job.c',
  'recording.c',
  'spectrogram.c',
  'spectrogram_csv.c',
  'spectrogram_png.c',
  'spectrum_layout.c',
  'slots.c',
  'span.c',
  'spectrum_layout.c',
  'spool.c',
  'workers.c',
  'workspace.c',
)
job_needs = [audio_dep, codec_dep, engine_dep, base_dep, threads, libm]
job_lib = static_library('job', job_sources, dependencies: job_needs)
job_dep = declare_dependency(link_with: job_lib, dependencies: job_needs)
