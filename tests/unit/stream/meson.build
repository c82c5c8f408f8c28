unit_tests += {'float_text': stream_dep, 'frame_log': stream_dep, 'pace': stream_dep}
