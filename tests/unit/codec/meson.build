unit_tests += {'npy': codec_dep, 'pictures': codec_dep}
