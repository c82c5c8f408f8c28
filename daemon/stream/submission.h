/* One batch on its way through the engine: packing windows into it, and handing out its frames.
 * It belongs to the analysis thread. An analysis that cannot be served is failed in the registry,
 * unless the device is to blame: then it is wound back, to go on in the next context. */
#pragma once

#include "audio/copier.h"
#include "stream/live_engine.h"

struct submission;

/* It must be destroyed before the engine's present context. */
struct submission *submission_create(struct live_engine *engine, struct copier *copier,
                                     spectrad_error *error);
void submission_destroy(struct submission **submission);

/* Gives the memory of an empty submission back. It is taken again when needed. */
void submission_shrink(struct submission *submission);

/* Names the next `windows` of an analysis, once for each analysis. */
void submission_add(struct submission *submission, struct analysis *analysis, uint64_t windows);

enum submit_result {
    SUBMIT_IN_FLIGHT,
    SUBMIT_NOTHING, /* the samples had gone, or the analyses failed */
    SUBMIT_NO_ROOM, /* nothing was consumed; try again with fewer windows */
};

/* Copies the samples, submits, and moves the analyses on. Unless in flight, it is then empty. */
enum submit_result submission_submit(struct submission *submission);

struct submission_report {
    double cost;        /* 0 after a failure */
    int64_t compute_ns; /* since it was submitted, or since `device_free_ns` if that is later */
};

/* Appends the frames to their logs. False if they are not ready in time. The batch before this
 * one left the device at `device_free_ns`. */
bool submission_collect(struct submission *submission, int64_t timeout_ns, int64_t device_free_ns,
                        struct submission_report *report);
