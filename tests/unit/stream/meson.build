unit_tests += {'copier': stream_dep, 'frame_log': stream_dep, 'pace': stream_dep}
