/* The benchmark's rows of spectra: plain sizes, many channels, bands and merged frames. */
#pragma once

#include "cli/bench/session.h"

#include <jansson.h>

/* Adds the rows to the report's lists `stft` and `workloads`, or prints them if `report` is NULL.
 */
bool bench_spectra(struct bench *bench, json_t *report, spectrad_error *error);
