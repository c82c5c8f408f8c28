unit_tests += {
  'recovery': compute_dep,
  'timings': compute_dep,
}
