/* The frames of a span of a recording, computed in pieces whose memory and time are bounded. */
#pragma once

#include "base/analysis/analysis_options.h"
#include "job/job.h"

struct recording;

/* Which frames are computed, and how they merge. Frames are counted from the recording's first
 * sample, so they are those that a stream sends. */
struct frame_plan {
    uint64_t first_frame, frame_count; /* before any merging */
    uint64_t lead_frames;              /* before the first, which only the average sees */
    uint64_t group_frames;             /* so many merge into one; the last group may be short */
    uint64_t groups;                   /* the frames that come out */
};

/* The frames that lie wholly in the samples from `first` up to `end`, in whole groups of `fps`.
 * A `width` other than 0 merges them further, into at most so many. Fails if there is none, with
 * INVALID and a sentence that says why. */
bool frame_plan_make(struct frame_plan *plan, const struct analysis_spec *spec, uint64_t first,
                     uint64_t end, uint64_t width, spectrad_error *error);

/* The time of a group, in samples from the recording's first: the mean of its frames' centres. */
double frame_plan_centre(const struct frame_plan *plan, const spectrad_stft_params *stft,
                         uint64_t group);

struct frame_sink {
    /* Takes the next `count` frames, as values[frame][channel][bin], on the caller's thread. */
    bool (*take)(void *user, const float *values, size_t count, spectrad_error *error);
    void *user;
};

/* Runs `stft`, with the plan's groups in place of its own and always as floats. Between pieces it
 * asks whether the job is to stop, and reports progress. It may run more than once in a job. */
bool frames_run(const struct job_run *run, struct recording *recording,
                const spectrad_stft_params *stft, const struct frame_plan *plan,
                const struct frame_sink *sink, spectrad_error *error);
