unit_tests += {
  'copier': audio_dep,
  'follower': audio_dep,
  'live_clock': audio_dep,
  'reader': audio_dep,
  'ring': audio_dep,
  'screening': audio_dep,
  'source': audio_dep,
  'timeline': audio_dep,
}
