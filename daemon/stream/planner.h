/* The threads that make, enlarge and destroy plans, any of which can take seconds. */
#pragma once

#include "stream/registry.h"

struct planner;

struct planner *planner_start(struct registry *registry, spectrad_context *engine,
                              int64_t batch_wait_ns, spectrad_error *error);

/* After registry_stop. False, with nothing freed, if a plan is still being made at the deadline,
 * which is on the Unix clock. */
bool planner_join(struct planner **planner, const struct timespec *deadline);
