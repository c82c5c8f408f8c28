/* The policy by which a job under `auto` chooses between the CPU and a GPU. Work begins on the CPU,
 * which needs no compiling. If it is slow there, a trial is run on the GPU meanwhile, which makes
 * its plans and times it. From then on, work of that shape goes to the faster of the two. This code
 * remembers and decides, but runs nothing and reads no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Work of one shape needs the same plans, and about the same time for each of its units. */
struct timing {
    uint64_t shape;
    double cpu_ns, gpu_ns;  /* for one unit; `gpu_ns` is INFINITY if the GPU cannot take the work */
    uint64_t dropped_plans; /* the GPU's spectrad_context_dropped_plans after the trial */
};

enum { KEPT_TIMINGS = 32 };

/* The results of the latest trials. Start it zeroed. */
struct timings {
    struct timing each[KEPT_TIMINGS];
    size_t count, oldest;
};

/* What the CPU has shown of one job's work so far. */
struct cpu_progress {
    uint64_t shape;
    uint64_t units_done, units_left;
    uint64_t compute_ns;
    bool is_last_job; /* so only the rest of this work can gain by a trial */
    bool is_gpu_open;
};

void timings_note_trial(struct timings *timings, struct timing timing);

/* Brings the CPU's time for a shape up to date, and returns whether to start its trial now. */
bool timings_note_cpu(struct timings *timings, const struct cpu_progress *progress,
                      uint64_t dropped_plans);

/* Whether the GPU still has the plans for that work, and would finish it first. */
bool timings_favour_gpu(const struct timings *timings, uint64_t shape, uint64_t units,
                        uint64_t dropped_plans);
