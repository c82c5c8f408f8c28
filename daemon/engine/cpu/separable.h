/* Taps along the rows of a plane and along its columns, in two passes. */
#pragma once

#include "engine/cpu/plan.h"
#include "engine/taps.h"

struct cpu_separable {
    struct taps across, down;
    bool down_first;
    size_t tile_outputs; /* of the pass along the rows */
    uint64_t charged_bytes;
};

/* Call it once both sets of taps are made. It sets the plan's scratch: the plane between the passes
 * starts the shared part. */
bool cpu_separable_init(struct cpu_separable *separable, struct cpu_plan *plan,
                        spectrad_error *error);
void cpu_separable_clear(struct cpu_separable *separable, const struct cpu_plan *plan);

void cpu_separable_run(const struct cpu_separable *separable, const struct cpu_run *run,
                       const float *source, float *target);
