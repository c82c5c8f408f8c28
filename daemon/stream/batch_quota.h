/* Decides how many windows each analysis may put into one batch. The quota follows the measured
 * speed of the device, so that a batch takes about the same time on a slow device as on a fast
 * one. Only the analysis thread uses it. */
#pragma once

#include "stream/analysis.h"

struct batch_quota {
    uint64_t buffer_bytes; /* a batch's input, and its output, should stay within this */
    uint64_t most_buffer_bytes;
    double ns_per_cost;
};

void batch_quota_init(struct batch_quota *quota, uint64_t memory_bytes);
void batch_quota_reset(struct batch_quota *quota); /* to what init made */
/* Updates the estimate of the device's speed from a finished batch. */
void batch_quota_learn(struct batch_quota *quota, double cost, int64_t elapsed_ns);
void batch_quota_tighten(struct batch_quota *quota); /* after a buffer's allocation failed */
void batch_quota_loosen(struct batch_quota *quota);  /* undoes that */

/* A summary of the analyses that have windows ready, and so compete for the next batch. */
struct contention {
    size_t count, tapped_count;
    double largest_window_cost;
    double struggling_cost; /* of the cheapest that cannot keep up; 0 if all can */
    bool is_tapped_struggling;
};

void contention_add(struct contention *contention, const struct analysis *analysis);

/* The analysis's quota. It is 0 only while its frame log is full. */
uint64_t batch_quota_windows(const struct batch_quota *quota, const struct contention *contention,
                             const struct analysis *analysis);

/* The bytes that so many windows (at least one) take of a batch's input or output, whichever is
 * more. */
uint64_t batch_quota_bytes(const struct analysis *analysis, uint64_t windows);
