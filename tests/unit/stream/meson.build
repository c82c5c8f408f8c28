unit_tests += {'copier': stream_dep, 'float_text': stream_dep, 'frame_log': stream_dep, 'pace': stream_dep}
