web_files = files(
  'axis.js',
  'colour_maps.js',
  'colours.js',
  'connection.js',
  'controls.js',
  'dom.js',
  'figure.js',
  'icon.svg',
  'index.html',
  'main.js',
  'notice.js',
  'protocol.js',
  'scale.js',
  'spectrogram.js',
  'style.css',
  'timeline.js',
  'units.js',
)

web_asset_table = custom_target(
  input: web_files,
  output: 'web_asset_table.h',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'],
)
web_lib = static_library('web', 'assets.c', web_asset_table, include_directories: includes)
web_dep = declare_dependency(link_with: web_lib, include_directories: includes)
