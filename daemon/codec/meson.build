fs = import('fs')
font_path = get_option('font')
foreach folder : ['truetype/dejavu', 'dejavu-sans-fonts', 'dejavu', 'TTF', 'truetype']
  candidate = '/usr/share/fonts' / folder / 'DejaVuSans.ttf'
  if font_path == '' and fs.is_file(candidate)
    font_path = candidate
  endif
endforeach
if font_path == '' or not fs.is_absolute(font_path) or not fs.is_file(font_path)
  error('No font for figures: install fonts-dejavu-core, or give -Dfont=/PATH/DejaVuSans.ttf')
endif
if not cc.has_header('stb/stb_truetype.h')
  error('stb/stb_truetype.h is missing: install libstb-dev')
endif
font_lib = static_library('font', 'font_file.c', c_args: '-DFONT_PATH="@0@"'.format(font_path))

colour_map_table = custom_target(
  input: '../web/colour_maps.js',
  output: 'colour_map_table.h',
  command: [find_program('colour_map_table.py'), '@OUTPUT@', '@INPUT@'],
)

codec_needs = [
  base_dep,
  engine_dep,
  libm,
  dependency('sndfile'),
  dependency('libmpg123', version: '>=1.27'),
  dependency('libpng'),
  dependency('zlib'),
  dependency('libjpeg'),
  dependency('libexif'),
]
codec_lib = static_library(
  'codec',
  'audio_layout.c',
  'audio_mp3.c',
  'audio_reader.c',
  'audio_sndfile.c',
  'byte_view.c',
  'axis.c',
  'canvas.c',
  'colour_map.c',
  'figure.c',
  'figure_axes.c',
  'figure_layout.c',
  'file_io.c',
  'file_kind.c',
  'font.c',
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
  'tick_series.c',
  'ticks_frequency.c',
  'ticks_time.c',
  'wav_writer.c',
  colour_map_table,
  link_with: font_lib,
  dependencies: codec_needs,
  # These let the loops over pixels become vector code.
  c_args: '-fno-trapping-math',
  override_options: ['optimization=' + hot_loop_optimization],
)
codec_dep = declare_dependency(link_with: codec_lib, dependencies: codec_needs)
