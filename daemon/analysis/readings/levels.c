/* Each channel's samples go through the weighting filter and then the correction filter, and the
 * squares of what comes out are summed. The levels are not taken from the spectrum, because a sum
 * of weighted bins is far off at low frequencies.
 *
 * The work is done on pieces of channels, one in each lane of a vector. When the channels are too
 * few for the lanes of all threads, each is cut into several pieces. The first continues the
 * channel's weighting filter. The others start theirs from silence, on a lead-in that they do not
 * count, and by whose end the filter has forgotten how it started:
 *
 *     piece 0   ============
 *     piece 1            ---=========
 *     piece 2                     ---========= */
#include "analysis/readings/levels.h"

#include "analysis/readings/correction_filter.h"
#include "analysis/readings/prediction.h"
#include "analysis/readings/tally_kernels.h"
#include "base/denormals.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/thread_pool.h"

#include <math.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* The limit bounds the memory for predicted samples. It cuts the settling short only above 5 MHz.
 */
enum { MAX_SETTLING_SAMPLES = 1 << 20 };

enum { MAX_PIECES = 512, SHORTEST_CUT = 4096, BASELINE_SAMPLES = 1 << 16 };

/* The most memory that one tally spends on the correction filter's queues, one for each channel. */
#define MAX_QUEUE_BYTES (32 * MIB)

/* A mean that carries less than this share of the signal's power is not subtracted. */
#define LEAST_BASELINE_SHARE 0.01

/* The weighting filter's memory of one channel. All zeros is the state after silence. */
struct weighting_state {
    double last[WEIGHTING_MAX_POLES + 1], earlier[FIR_KEPT];
};

struct sums {
    double peak, input, output, output_squares;
};

struct channel_tally {
    uint64_t count;
    /* An estimate of the mean. It is subtracted from every sample, so that the sums lose no
     * precision to a large DC offset. */
    double baseline;
    struct sums sums;
    bool is_settled;
    struct weighting_state weighting;
    struct correction_queue queue;
};

struct piece {
    uint32_t channel;
    const uint8_t *samples; /* of all channels, from the start of the lead-in */
    size_t lead_in;
    struct sums sums;
    struct weighting_state weighting;
};

/* The weighting filters of a group of pieces, with a block of samples on its way through them. */
struct lanes {
    alignas(64) double values[TALLY_BLOCK * MOST_LANES];
    struct lane_filters filters;
};

struct level_tally {
    const struct analysis_spec *spec;
    size_t sample_bytes; /* of all channels */
    const struct tally_kernels *kernels;
    struct weighting_filter filter;
    double *scratch; /* 3 * level_tally_settling_samples values */
    struct correction_filter *correction;
    struct thread_pool *pool;
    unsigned workers;
    struct piece *pieces; /* of the present level_tally_add; all have the same length */
    size_t piece_count, piece_length;
    uint32_t first_channel, channel_count;
    struct channel_tally channels[];
};

static size_t lead_in_samples(const struct analysis_spec *spec)
{
    double samples = WEIGHTING_SETTLE_S * spec->signal.rate_hz + 2 * FIR_KEPT;
    return spec->weighting == WEIGHTING_Z ? 0 : (size_t)samples;
}

uint64_t level_tally_settling_samples(const struct analysis_spec *spec)
{
    return MIN(lead_in_samples(spec), MAX_SETTLING_SAMPLES);
}

static uint32_t channels_at_once(const struct analysis_spec *spec, uint64_t longest_sound)
{
    size_t queue_bytes = correction_queue_bytes(spec->signal.rate_hz, longest_sound);
    return spec->correction ? MIN(spec->layout.rows, MAX_QUEUE_BYTES / queue_bytes)
                            : spec->layout.rows;
}

size_t level_tally_bytes(const struct analysis_spec *spec, uint64_t longest_sound)
{
    size_t each = sizeof(struct channel_tally);
    size_t shared =
        3 * level_tally_settling_samples(spec) * sizeof(double) + MAX_PIECES * sizeof(struct piece);
    if (spec->correction) {
        each += correction_queue_bytes(spec->signal.rate_hz, longest_sound);
        shared += correction_filter_bytes(spec->signal.rate_hz, longest_sound);
    }
    return shared + channels_at_once(spec, longest_sound) * each;
}

static void count_output(void *user, const double *values, size_t count)
{
    struct channel_tally *totals = user;
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
        squares += values[i] * values[i];
    }
    totals->sums.output += sum;
    totals->sums.output_squares += squares;
}

static bool add_weighting(struct level_tally *tally, spectrad_error *error)
{
    const struct analysis_spec *spec = tally->spec;
    if (spec->weighting == WEIGHTING_Z)
        return true;
    tally->filter = weighting_filter_design(spec->weighting, spec->signal.rate_hz);
    tally->scratch = malloc(3 * level_tally_settling_samples(spec) * sizeof *tally->scratch);
    return tally->scratch || fail_memory(error);
}

static bool add_correction(struct level_tally *tally, uint64_t longest_sound, spectrad_error *error)
{
    const struct analysis_spec *spec = tally->spec;
    if (!spec->correction)
        return true;
    for (uint32_t i = 0; i < tally->channel_count; i++) {
        tally->channels[i].queue = (struct correction_queue){
            .samples = malloc(correction_queue_bytes(spec->signal.rate_hz, longest_sound)),
            .take = count_output,
            .user = &tally->channels[i],
        };
        if (!tally->channels[i].queue.samples)
            return fail_memory(error);
    }
    tally->correction =
        correction_filter_create(spec->correction, spec->signal.rate_hz, longest_sound, error);
    return tally->correction != NULL;
}

struct level_tally *level_tally_create(const struct analysis_spec *spec, uint32_t first_channel,
                                       uint64_t longest_sound, spectrad_error *error)
{
    uint32_t count = MIN(channels_at_once(spec, longest_sound), spec->layout.rows - first_channel);
    struct level_tally *tally = calloc(1, sizeof *tally + count * sizeof *tally->channels);
    if (!tally) {
        fail_memory(error);
        return NULL;
    }
    tally->spec = spec;
    tally->sample_bytes = signal_sample_bytes(&spec->signal);
    tally->first_channel = first_channel;
    tally->channel_count = count;
    tally->kernels = tally_kernels_choose();
    tally->workers = 1;
    tally->pieces = malloc(MAX_PIECES * sizeof *tally->pieces);
    if (!tally->pieces)
        fail_memory(error);
    if (!tally->pieces || !add_weighting(tally, error) ||
        !add_correction(tally, longest_sound, error))
        level_tally_destroy(&tally);
    return tally;
}

void level_tally_destroy(struct level_tally **handle)
{
    struct level_tally *tally = *handle;
    if (!tally)
        return;
    for (uint32_t i = 0; i < tally->channel_count; i++)
        free(tally->channels[i].queue.samples);
    correction_filter_destroy(&tally->correction);
    free(tally->pieces);
    free(tally->scratch);
    free(tally);
    *handle = NULL;
}

uint32_t level_tally_end_channel(const struct level_tally *tally)
{
    return tally->first_channel + tally->channel_count;
}

void level_tally_use_pool(struct level_tally *tally, struct thread_pool *pool, unsigned workers)
{
    tally->pool = pool;
    tally->workers = tally->correction ? 1 : workers;
}

static struct channel_tally *totals_of(struct level_tally *tally, uint32_t channel)
{
    return &tally->channels[channel - tally->first_channel];
}

/* ---- A block of each lane ---- */

/* Fills `values` from `width` pieces, `at` samples into them. Spare lanes repeat the last piece. */
static void select_lanes(const struct level_tally *tally, const struct piece *pieces, size_t width,
                         size_t at, size_t count, double *values)
{
    const struct analysis_spec *spec = tally->spec;
    bool is_side = spec->stft.select == SPECTRAD_SELECT_SIDE;
    bool is_blend = is_side || spec->stft.select == SPECTRAD_SELECT_MIX;
    uint32_t terms = is_side ? 2 : is_blend ? spec->signal.channels : 1;
    struct lane_inputs inputs = {.stride = tally->sample_bytes,
                                 .format = spec->signal.sample_format};
    for (uint32_t term = 0; term < terms; term++) {
        for (size_t lane = 0; lane < tally->kernels->lanes; lane++) {
            const struct piece *piece = &pieces[MIN(lane, width - 1)];
            uint32_t input = is_blend ? term : analysis_spec_input_channel(spec, piece->channel);
            inputs.first[lane] =
                piece->samples + at * inputs.stride + input * spectrad_sample_bytes(inputs.format);
        }
        double share = (is_side && term == 1 ? -1.0 : 1.0) / terms;
        tally->kernels->convert(&inputs, count, share, term > 0, values);
    }
}

static void load_state(const struct level_tally *tally, struct lane_filters *filters, size_t lane,
                       const struct weighting_state *state)
{
    for (size_t i = 0; i < COUNT_OF(state->last); i++)
        filters->last[i][lane] = state->last[i];
    for (size_t i = 0; i < FIR_KEPT; i++)
        filters->line[i * tally->kernels->lanes + lane] = state->earlier[i];
}

static void save_state(const struct level_tally *tally, const struct lane_filters *filters,
                       size_t lane, struct weighting_state *state)
{
    for (size_t i = 0; i < COUNT_OF(state->last); i++)
        state->last[i] = filters->last[i][lane];
    for (size_t i = 0; i < FIR_KEPT; i++)
        state->earlier[i] = filters->line[i * tally->kernels->lanes + lane];
}

/* ---- The start of a stretch ---- */

static const double no_baselines[MOST_LANES];

/* The mean of the first samples, or 0 if that is small. Subtracting the small mean of a click would
 * turn the silence around it into a constant, and spoil the prediction. */
static double choose_baseline(const struct level_tally *tally, const struct piece *whole,
                              size_t count)
{
    double values[TALLY_BLOCK * MOST_LANES], sum = 0, squares = 0;
    count = MIN(count, MAX(BASELINE_SAMPLES, level_tally_settling_samples(tally->spec)));
    for (size_t at = 0; at < count; at += TALLY_BLOCK) {
        size_t length = MIN(TALLY_BLOCK, count - at);
        struct lane_sums sums;
        select_lanes(tally, whole, 1, at, length, values);
        tally->kernels->sum(values, length, no_baselines, &sums);
        sum += sums.sum[0];
        squares += sums.squares[0];
    }
    double mean = sum / (double)count;
    return mean * sum > LEAST_BASELINE_SHARE * squares ? mean : 0;
}

/* Runs the weighting filter over a prediction of the sound before the start. A filter that starts
 * from silence rings, and that can be far louder than a low tone that it attenuates. Leaving out
 * the first samples instead would miss whatever happens in them. */
static void settle_on_prediction(struct level_tally *tally, const struct piece *whole, size_t count)
{
    struct channel_tally *totals = totals_of(tally, whole->channel);
    size_t length = level_tally_settling_samples(tally->spec);
    size_t known = MIN(count, length), fade = length / 4;
    double *past = tally->scratch, *opening = past + length;
    struct lanes lanes = {0};
    for (size_t i = 0; i < known; i++) {
        if (i % TALLY_BLOCK == 0)
            select_lanes(tally, whole, 1, i, MIN(TALLY_BLOCK, known - i), lanes.values);
        opening[i] = lanes.values[i % TALLY_BLOCK * tally->kernels->lanes] - totals->baseline;
    }
    predict_past(opening, opening + length, known, past, length);
    for (size_t i = 0; i < fade; i++)
        past[i] *= (double)i / (double)fade;
    for (size_t at = 0; at < length; at += TALLY_BLOCK) {
        size_t part = MIN(TALLY_BLOCK, length - at);
        for (size_t i = 0; i < part; i++)
            lanes.values[i * tally->kernels->lanes] = past[at + i];
        tally->kernels->weight(&tally->filter, &lanes.filters, lanes.values, part, NULL);
    }
    save_state(tally, &lanes.filters, 0, &totals->weighting);
    totals->is_settled = true;
}

static void start_channel(struct level_tally *tally, uint32_t channel, const void *samples,
                          size_t count)
{
    struct channel_tally *totals = totals_of(tally, channel);
    struct piece whole = {.channel = channel, .samples = samples};
    if (totals->count == 0)
        totals->baseline = choose_baseline(tally, &whole, count);
    if (tally->spec->weighting != WEIGHTING_Z && !totals->is_settled)
        settle_on_prediction(tally, &whole, count);
}

/* ---- Pieces ---- */

static void correct_lane(struct level_tally *tally, uint32_t channel, const double *values,
                         size_t count)
{
    double samples[TALLY_BLOCK];
    for (size_t i = 0; i < count; i++)
        samples[i] = values[i * tally->kernels->lanes];
    correction_filter_add(tally->correction, &totals_of(tally, channel)->queue, samples, count);
}

/* Measures the block at `at`, and returns its length. No block reaches across a lead-in's end. */
static size_t measure_block(struct level_tally *tally, struct piece *pieces, size_t width,
                            size_t at, struct lanes *lanes)
{
    size_t count = MIN(TALLY_BLOCK, tally->piece_length - at);
    double baselines[MOST_LANES] = {0};
    bool is_counted = false;
    for (size_t lane = 0; lane < width; lane++) {
        baselines[lane] = totals_of(tally, pieces[lane].channel)->baseline;
        if (at < pieces[lane].lead_in)
            count = MIN(count, pieces[lane].lead_in - at);
        else
            is_counted = true;
    }
    struct lane_sums input, output;
    select_lanes(tally, pieces, width, at, count, lanes->values);
    tally->kernels->sum(lanes->values, count, baselines, &input);
    output = input;
    if (tally->spec->weighting != WEIGHTING_Z)
        tally->kernels->weight(&tally->filter, &lanes->filters, lanes->values, count,
                               is_counted ? &output : NULL);
    for (size_t lane = 0; lane < width; lane++) {
        struct sums *sums = &pieces[lane].sums;
        if (at < pieces[lane].lead_in)
            continue;
        sums->peak = MAX(sums->peak, input.peak[lane]);
        sums->input += input.sum[lane];
        if (tally->correction) {
            correct_lane(tally, pieces[lane].channel, lanes->values + lane, count);
        } else {
            sums->output += output.sum[lane];
            sums->output_squares += output.squares[lane];
        }
    }
    return count;
}

/* Runs on any of the pool's threads. */
static void measure_group(void *user, size_t group, unsigned worker)
{
    (void)worker;
    struct level_tally *tally = user;
    struct piece *pieces = tally->pieces + group * tally->kernels->lanes;
    size_t width = MIN(tally->kernels->lanes, tally->piece_count - group * tally->kernels->lanes);
    struct lanes lanes;
    for (size_t lane = 0; lane < tally->kernels->lanes; lane++)
        load_state(tally, &lanes.filters, lane, &pieces[MIN(lane, width - 1)].weighting);
    uint64_t mode = denormals_flush();
    for (size_t at = 0; at < tally->piece_length;)
        at += measure_block(tally, pieces, width, at, &lanes);
    denormals_restore(mode);
    for (size_t lane = 0; lane < width; lane++)
        save_state(tally, &lanes.filters, lane, &pieces[lane].weighting);
}

/* Into how many pieces each channel is cut. The correction filter needs its samples in order. */
static size_t count_cuts(const struct level_tally *tally, uint32_t channels, size_t count)
{
    size_t wanted =
        MIN(divide_up(tally->kernels->lanes * tally->workers, channels), MAX_PIECES / channels);
    size_t shortest = MAX(SHORTEST_CUT, 2 * lead_in_samples(tally->spec));
    return tally->correction ? 1 : MAX(1, MIN(wanted, count / shortest));
}

/* The last pieces end with the samples, so their lead-in may be longer than the others'. */
static void cut_pieces(struct level_tally *tally, uint32_t first_channel, uint32_t channels,
                       const uint8_t *samples, size_t count)
{
    size_t cuts = count_cuts(tally, channels, count), lead_in = lead_in_samples(tally->spec);
    size_t length = tally->piece_length = divide_up(count + (cuts - 1) * lead_in, cuts);
    tally->piece_count = 0;
    for (size_t first = 0, counted = 0; counted < count; counted = first + length) {
        first = counted == 0 ? 0 : MIN(counted - lead_in, count - length);
        for (uint32_t channel = first_channel; channel < first_channel + channels; channel++) {
            struct piece *piece = &tally->pieces[tally->piece_count++];
            *piece = (struct piece){.channel = channel,
                                    .samples = samples + first * tally->sample_bytes,
                                    .lead_in = counted - first};
            if (counted == 0)
                piece->weighting = totals_of(tally, channel)->weighting;
        }
    }
}

/* A channel's pieces come in order, so it is left with the filter of its last. */
static void add_piece(struct level_tally *tally, const struct piece *piece)
{
    struct channel_tally *totals = totals_of(tally, piece->channel);
    totals->count += tally->piece_length - piece->lead_in;
    totals->sums.peak = MAX(totals->sums.peak, piece->sums.peak);
    totals->sums.input += piece->sums.input;
    totals->sums.output += piece->sums.output;
    totals->sums.output_squares += piece->sums.output_squares;
    totals->weighting = piece->weighting;
}

uint32_t level_tally_add(struct level_tally *tally, uint32_t channel, const void *samples,
                         size_t count)
{
    uint32_t channels = level_tally_end_channel(tally) - channel;
    if (count == 0 || channels == 0)
        return channel + channels;
    /* Predicting and correcting are slow, so they take few channels at a time. */
    bool predicts = tally->spec->weighting != WEIGHTING_Z && !totals_of(tally, channel)->is_settled;
    channels = MIN(channels, predicts || tally->correction ? tally->kernels->lanes : MAX_PIECES);
    for (uint32_t i = 0; i < channels; i++)
        start_channel(tally, channel + i, samples, count);
    cut_pieces(tally, channel, channels, samples, count);
    thread_pool_for(tally->pool, divide_up(tally->piece_count, tally->kernels->lanes),
                    tally->workers, measure_group, tally);
    for (size_t i = 0; i < tally->piece_count; i++)
        add_piece(tally, &tally->pieces[i]);
    return channel + channels;
}

/* ---- Results ---- */

void level_tally_end_sound(struct level_tally *tally, uint32_t channel)
{
    struct channel_tally *totals = totals_of(tally, channel);
    if (tally->correction)
        correction_filter_finish(tally->correction, &totals->queue);
    totals->is_settled = false;
}

static double reading_db(double power, double gain_db)
{
    return power > 0 ? fmax(10 * log10(power) + gain_db, SPECTRAD_FLOOR_DB) : SPECTRAD_FLOOR_DB;
}

struct levels level_tally_read(const struct level_tally *tally, uint32_t channel)
{
    const struct analysis_spec *spec = tally->spec;
    const struct channel_tally *totals = &tally->channels[channel - tally->first_channel];
    double count = (double)MAX(totals->count, 1), output_mean = totals->sums.output / count;
    double variance = totals->sums.output_squares / count - output_mean * output_mean;
    double gain_db = spec->offset_db + analysis_spec_calibration_db(spec, channel);
    /* In dBFS, a full-scale sample and a full-scale sine both read 0. A calibration gives the
     * sine's RMS level, and its peak lies 3 dB above that. */
    double crest_db = spec->calibration.count > 0 ? SINE_CREST_DB : 0;
    return (struct levels){
        .rms_db = reading_db(2 * variance, gain_db),
        .peak_db = reading_db(totals->sums.peak * totals->sums.peak, gain_db + crest_db),
        .dc = totals->baseline + totals->sums.input / count,
    };
}
