unit_tests += {'frame_log': stream_dep, 'pace': stream_dep}
