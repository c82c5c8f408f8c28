analysis_kernels = []
foreach name, flags : instruction_sets
  analysis_kernels += static_library(
    'tally_kernels_' + name,
    'readings/tally_kernels.c',
    include_directories: includes,
    c_args: flags + kernel_args + ['-DTALLY_KERNELS=tally_kernels_' + name],
  ).extract_all_objects(recursive: false)

  # The meter's vectors are no wider than AVX2's.
  if name != 'avx512'
    analysis_kernels += static_library(
      'meter_kernels_' + name,
      'meter/kernels.c',
      include_directories: includes,
      c_args: flags + kernel_args + ['-DMETER_KERNELS=meter_kernels_' + name],
    ).extract_all_objects(recursive: false)
  endif
endforeach

analysis_needs = [base_dep]
analysis_lib = static_library(
  'analysis',
  'calibration.c',
  'channels.c',
  'correction.c',
  'event.c',
  'format.c',
  'frequency_axis.c',
  'option_table.c',
  'option_types.c',
  'options.c',
  'overview_spec.c',
  'params.c',
  'spec.c',
  'weighting.c',
  'meter/detectors.c',
  'meter/equaliser.c',
  'meter/meter.c',
  'meter/rows.c',
  'meter/thirds.c',
  'meter/totals.c',
  'readings/correction_filter.c',
  'readings/correlation.c',
  'readings/distortion.c',
  'readings/levels.c',
  'readings/mean_spectrum.c',
  'readings/peaks.c',
  'readings/prediction.c',
  'readings/response.c',
  'readings/small_fft.c',
  'readings/tone_fit.c',
  objects: analysis_kernels,
  dependencies: analysis_needs,
)
analysis_dep = declare_dependency(link_with: analysis_lib, dependencies: analysis_needs)
