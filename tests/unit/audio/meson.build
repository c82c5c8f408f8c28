unit_tests += {'ring': audio_dep, 'source': audio_dep, 'timeline': audio_dep}
