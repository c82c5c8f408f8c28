/* A submission is one batch of the engine with its input and output buffers. It copies the
 * windows of several analyses out of their rings, submits them, and appends the results to the
 * frame logs. Only the analysis thread uses it.
 *
 * If the device fails, the analyses are rewound, to go on in the next context. Any other failure
 * ends the analysis concerned, through registry_fail. */
#pragma once

#include "audio/copier.h"
#include "stream/live_engine.h"

struct submission;

/* It must be destroyed before the engine's present context. */
struct submission *submission_create(struct live_engine *engine, struct copier *copier,
                                     spectrad_error *error);
void submission_destroy(struct submission **submission);

/* Frees the buffers of an empty submission. They are allocated again when needed. */
void submission_shrink(struct submission *submission);

/* The input and output of its largest batch since the last submission_fit. */
size_t submission_recent_bytes(const struct submission *submission);

/* Frees the memory of an empty submission if it has grown far past the need. True if it did. */
bool submission_fit(struct submission *submission, size_t needed_bytes);

/* Adds the next `windows` of an analysis. Call it at most once for each analysis in a batch. */
void submission_add(struct submission *submission, struct analysis *analysis, uint64_t windows);

enum submit_result {
    SUBMIT_IN_FLIGHT,
    SUBMIT_NOTHING, /* the samples had gone, or the analyses failed */
    SUBMIT_NO_ROOM, /* nothing was consumed; try again with fewer windows */
};

/* Copies the samples, submits the batch, and advances each analysis's pace. After any result but
 * SUBMIT_IN_FLIGHT, the submission is empty again. */
enum submit_result submission_submit(struct submission *submission);

struct submission_report {
    double cost;        /* 0 after a failure */
    int64_t compute_ns; /* since it was submitted, or since `device_free_ns` if that is later */
};

/* Waits for the batch, and appends its frames to their logs. False if it is not finished within
 * the timeout. `device_free_ns` is when the previous batch finished. */
bool submission_collect(struct submission *submission, int64_t timeout_ns, int64_t device_free_ns,
                        struct submission_report *report);
