# The pages take their tables from the program's help, so a cross build has none.
if meson.is_cross_build()
  subdir_done()
endif

fill_in = find_program('fill_in.py')
foreach page, section : {'spectrad.1': 'man1', 'spectrad.conf.5': 'man5'}
  custom_target(
    input: page + '.in',
    output: page,
    command: [fill_in, spectrad, '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: get_option('mandir') / section,
  )
endforeach
