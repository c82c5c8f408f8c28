/* The benchmark's rows of picture transforms, on random floats that stay on the device. */
#pragma once

#include "cli/bench/session.h"

#include <jansson.h>

/* Adds the rows to the report's list `pictures`, or prints them if `report` is NULL. */
bool bench_pictures(struct bench *bench, json_t *report, spectrad_error *error);
