/* An analysis as it takes effect: its options, applied to a signal whose rate and channels are
 * known. Streams and jobs both start from one.
 *
 * analysis_spec_resolve makes it, analysis_params_make turns it into the engine's parameters, and
 * its `layout` tells the writers what the engine's frames hold. */
#pragma once

#include "analysis/frame_layout.h"
#include "analysis/grid.h"
#include "analysis/options.h"
#include "analysis/signal_format.h"

/* What the options said of the window. It is kept because the window may later be fitted to the
 * octave bands or to a short file. */
struct window_options {
    bool is_fixed;           /* the request names window_size, so it must not be fitted */
    uint32_t usual_size;     /* window_size before any fitting */
    uint32_t least_fft_size; /* fft_size as named, or 0 */
    double hop_share;        /* hop / window_size if the hop was given in %, else 0 */
};

/* Thread-safety: only the thread that resolves it may fit its window. After that it does not
 * change, and any thread may read it. */
struct analysis_spec {
    struct signal_format signal;
    /* Without the gains, bands and reassignment, which analysis_params_make adds. The spec owns
     * channel_list. */
    spectrad_stft_params stft;
    struct frame_layout layout;
    uint64_t step_samples; /* from one frame to the next, after `fps` has merged them */
    double fps;
    uint32_t bands; /* the option's value, even on a scale that ignores it */
    bool reassigns;
    enum weighting weighting;
    double offset_db;
    const struct correction *correction; /* NULL for none */
    struct calibration calibration;      /* of the input's channels */
    char *calibration_unit;
    const struct channel_names *channel_names; /* of the input's channels */
    struct window_options fit;
    int64_t average_ns;
    enum stream_encoding encoding;
    int64_t backlog_ns;
    char *select_text; /* as named; `stft` has the simplest form that gives the same channels */
};

/* ---- Resolving options, and fitting the window (spec.c) ---- */

/* Takes each option from what a client `asked`, else from what is `configured`, else its default,
 * and checks them against each other and the signal. Clear the spec afterwards. */
bool analysis_spec_resolve(struct analysis_spec *spec, const struct analysis_options *configured,
                           const struct analysis_options *asked, const struct signal_format *signal,
                           spectrad_error *error);
void analysis_spec_clear(struct analysis_spec *spec);

/* The unit that it would settle on. That is not always the one named, since mel filters have their
 * own. */
spectrad_unit analysis_options_unit(const struct analysis_options *configured,
                                    const struct analysis_options *asked);

/* Makes those checks of analysis_spec_resolve that need no signal. */
bool analysis_options_check(const struct analysis_options *configured,
                            const struct analysis_options *asked, spectrad_error *error);

/* The one or two options that a failed check is about; the second may be NULL. */
struct analysis_conflict {
    const char *names[2];
};

/* Checks a configuration against what is known of a signal. A rate or a channel count of 0 means
 * unknown, and the checks that need it are skipped. */
bool analysis_options_check_signal(const struct analysis_options *configured,
                                   const struct signal_format *signal,
                                   struct analysis_conflict *conflict, spectrad_error *error);

static inline struct grid analysis_spec_grid(const struct analysis_spec *spec)
{
    return (struct grid){spec->stft.window_size, spec->stft.hop_samples, spec->stft.group_frames};
}

/* The input channel, from 0, that a selected one comes from; 0 for `mix` and `side`. */
static inline uint32_t analysis_spec_input_channel(const struct analysis_spec *spec,
                                                   uint32_t channel)
{
    return spec->stft.select == SPECTRAD_SELECT_LIST ? spec->stft.channel_list[channel] : channel;
}

/* The centre of the lowest octave band that the window resolves. It may lie beyond the axis. */
double analysis_spec_resolved_hz(const struct analysis_spec *spec);

/* Lengthens the window to the power of two that resolves the lowest octave band, or to the largest
 * one up to `longest`. The bands and the hop stay as they are. Returns whether the window is now
 * longer than its usual size, which it never is on other scales or if the request names a size.
 * It may be called again with another limit. */
bool analysis_spec_grow_window(struct analysis_spec *spec, uint64_t longest);

/* Doubles the hop, and keeps the average's time constant and about the same `fps`. */
void analysis_spec_double_hop(struct analysis_spec *spec);

/* For octave bands of a sound that is shorter than the window: makes its `length` samples one
 * window, which is not merged with others. The bands stay as they are. */
void analysis_spec_set_single_frame(struct analysis_spec *spec, uint32_t length);

/* ---- The total power of a range, which is a rule's level (spec.c) ---- */

/* The options that have a meaning for a total. */
#define TOTAL_OPTIONS                                                                              \
    (NAMED_FMIN | NAMED_FMAX | NAMED_SELECT | NAMED_WEIGHTING | NAMED_AVERAGE |                    \
     NAMED_WINDOW_SIZE | NAMED_HOP)

/* Resolves an analysis whose frames hold one float for each channel: the power from fmin to fmax in
 * dB, summed as an octave band's is, and without DC. Of the `source`'s options it takes only the
 * calibration, the offset, the correction and the channels' names.
 *
 * Unless `asked` names window_size, the window grows until the range is four bins wide. The default
 * hop grows with it, which keeps the cost about the same. With `keeps_hop` it stays as short as can
 * be afforded, so that a change shows sooner.
 *
 * A rate or a channel count of 0 means unknown, and the checks that need it are skipped. */
bool analysis_spec_resolve_total(struct analysis_spec *spec, const struct analysis_options *source,
                                 const struct analysis_options *asked,
                                 const struct signal_format *signal, bool keeps_hop,
                                 spectrad_error *error);

/* ---- What the engine computes (params.c) ---- */

/* The engine's parameters, with their gains and bands. A million gains take tens of milliseconds,
 * so keep this off the network thread. They borrow from `spec`. The engine copies what it needs,
 * so clear them as soon as spectrad_stft_create returns. */
bool analysis_params_make(spectrad_stft_params *params, const struct analysis_spec *spec,
                          spectrad_error *error);
void analysis_params_clear(spectrad_stft_params *params);

/* The factor on power that weighting, correction and offset make together. */
double analysis_spec_power_gain(const struct analysis_spec *spec, double hz);

/* The dB that calibration adds to a selected channel's levels and peaks. */
double analysis_spec_calibration_db(const struct analysis_spec *spec, uint32_t channel);

/* The dB that it adds to the channel's values in a frame, which depends on their unit. */
double analysis_spec_unit_calibration_db(const struct analysis_spec *spec, uint32_t channel);

/* Whether the engine computes the same bytes for both, so that one analysis can serve them. */
bool analysis_spec_same_work(const struct analysis_spec *a, const struct analysis_spec *b);

/* The work for a second of sound, which `limits.work` bounds: channels * rate / hop * N log2 N,
 * with the number of bands in place of N log2 N if that is larger. Reassignment counts three times.
 */
double analysis_spec_cost(const struct analysis_spec *spec);

/* ---- What clients are told (format.c) ---- */

/* Adds the members of a `format` message to `object`, all but `type`, `id` and `source`. */
bool analysis_spec_describe(const struct analysis_spec *spec, json_t *object);

/* What a selected channel is called: its name or its number, or else "mix" or "side". */
struct channel_name analysis_spec_channel_name(const struct analysis_spec *spec, uint32_t channel);

/* A list of those; NULL without memory. */
json_t *analysis_spec_channel_names_json(const struct analysis_spec *spec);

/* What its levels are in: the calibration's unit, else "dBFS", whatever the offset. */
const char *analysis_spec_level_unit(const struct analysis_spec *spec);

/* Whether both have the same work and the same `format` message. */
bool analysis_spec_equal(const struct analysis_spec *a, const struct analysis_spec *b);
