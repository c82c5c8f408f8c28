codec_needs = [
  base_dep,
  engine_dep,
  dependency('sndfile'),
  dependency('libpng'),
  dependency('zlib'),
  dependency('libjpeg'),
  dependency('libexif'),
]
codec_lib = static_library(
  'codec',
  'audio_reader.c',
  'file_io.c',
  'file_kind.c',
  'jpeg_reader.c',
  'jpeg_trap.c',
  'jpeg_writer.c',
  'npy.c',
  'npy_header.c',
  'npy_picture.c',
  'npy_values.c',
  'orientation.c',
  'picture_reader.c',
  'picture_writer.c',
  'pixel_sink.c',
  'png_reader.c',
  'png_writer.c',
  dependencies: codec_needs,
  # These let the loops over pixels become vector code.
  c_args: '-fno-trapping-math',
  override_options: ['optimization=3'],
)
codec_dep = declare_dependency(link_with: codec_lib, dependencies: codec_needs)
