/* The threads that make, enlarge and destroy plans, and that replace a failed engine: any of these
 * can take seconds. */
#pragma once

#include "stream/live_engine.h"

struct planner;

struct planner *planner_start(struct live_engine *engine, spectrad_error *error);

/* After registry_stop. False, with nothing freed, if a plan is still being made at the deadline,
 * which is on the Unix clock. */
bool planner_join(struct planner **planner, struct timespec deadline);
