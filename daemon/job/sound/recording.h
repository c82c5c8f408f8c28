/* The sound that a job reads: a span of a source's history if the run names a source, and else of
 * the run's file. Samples keep the numbers that they have there; one number covers all channels. */
#pragma once

#include "job/kind.h"
#include "job/sound/span.h"

struct recording;

/* Opens the source or the file, and cuts `asked` to what is there. A source's span begins
 * `default_s` before now if `from` is not given; a file's at its start. Fails for an empty span.
 * `run` and `result` must outlive it, because failures are noted in `result`. */
struct recording *recording_open(const struct job_run *run, const struct span_options *asked,
                                 double default_s, struct job_result *result,
                                 spectrad_error *error);
void recording_close(struct recording **recording);

struct signal_format recording_format(const struct recording *recording);
struct span recording_span(const struct recording *recording);

/* The source's name, or the file's; "" for a file without one. It is the user's text. */
const char *recording_name(const struct recording *recording);
bool recording_is_source(const struct recording *recording);

/* The Unix time of a source's sample, in seconds; for a file, the seconds from its start. */
double recording_time(const struct recording *recording, uint64_t sample);

/* Lays `asked` over the options and the correction that are configured for this sound. Clear the
 * spec afterwards. */
bool recording_resolve_analysis(const struct recording *recording,
                                const struct analysis_options *asked, struct analysis_spec *spec,
                                spectrad_error *error);

/* The number, from 1, that a selected channel has in the input; 1 for a mix. */
unsigned recording_channel_number(const struct analysis_spec *spec, unsigned channel);

/* Frame k begins at sample k * hop. */
struct frame_range {
    uint64_t first, count;
};

/* The frames that lie wholly inside the span. Fails, and says why, if there is none. */
bool recording_find_frames(const struct recording *recording, uint32_t window_size, uint64_t hop,
                           struct frame_range *frames, spectrad_error *error);

/* Copies samples of the span, interleaved and in their own format; calls from several threads take
 * turns. A long read of history is itself shared among threads. A file is quickest when each read
 * begins where the last one ended. Fails if the source has overwritten a sample meanwhile. */
bool recording_read(struct recording *recording, uint64_t first, uint64_t count, void *destination,
                    spectrad_error *error);

/* Puts Spectrad-Sample and Spectrad-Time into the result, and Spectrad-Step unless it is 0. */
void recording_add_headers(const struct recording *recording, uint64_t sample,
                           uint64_t step_samples);
