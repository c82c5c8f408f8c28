unit_tests += {'npy': codec_dep, 'pictures': codec_dep, 'ticks': codec_dep}
