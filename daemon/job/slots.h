/* The batches and buffers through which a job feeds the engine. */
#pragma once

#include "spectrad.h"

/* While one batch is filled, a second is copied to or from the device and a third is computed. */
enum { SLOT_COUNT = 3 };

/* A batch with its own buffers. */
struct slot {
    spectrad_batch *batch;
    spectrad_buffer *input, *output;
};

/* The slots that a job uses in rotation. Their pinned memory takes tens of milliseconds to
 * allocate, so one set is kept as a spare for the next job. Start it zeroed, and clear it before
 * its context is destroyed. */
struct slots {
    spectrad_context *context; /* NULL while it holds nothing */
    struct slot each[SLOT_COUNT];
};

/* The slot for the job's batch number `turn`, with buffers of at least these sizes. The batch that
 * used it last must have been collected. */
struct slot *slots_take(struct slots *slots, spectrad_context *context, uint64_t turn,
                        size_t input_bytes, size_t output_bytes, spectrad_error *error);

/* Waits for the batches that are in flight, and frees everything. */
void slots_clear(struct slots *slots);
