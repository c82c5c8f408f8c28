#include "job/readings/levels.h"

#include "base/error.h"
#include "base/macros.h"
#include "job/readings/prediction.h"
#include "job/readings/weighting_filter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Bounds the memory of a prediction. It is the whole settling time at rates up to 5 MHz. */
enum { MAX_SETTLING_SAMPLES = 1 << 20, BLOCK = WEIGHTING_MAX_BLOCK };

struct channel_meter {
    double squares, peak;
    struct weighting_state filter;
};

struct level_meter {
    const struct analysis_spec *spec;
    size_t sample_bytes; /* of all channels */
    struct weighting_filter filter;
    size_t settling_samples;
    double *scratch; /* three times as many, until the first samples have come */
    uint64_t counted;
    struct channel_meter channels[];
};

struct level_meter *level_meter_create(const struct analysis_spec *spec, spectrad_error *error)
{
    struct level_meter *meter = calloc(1, sizeof *meter + spec->channels * sizeof *meter->channels);
    if (!meter) {
        fail_memory(error);
        return NULL;
    }
    meter->spec = spec;
    meter->sample_bytes = spec->signal.channels * spectrad_sample_bytes(spec->signal.sample_format);
    if (spec->weighting == WEIGHTING_Z)
        return meter;

    meter->filter = weighting_filter_design(spec->weighting, spec->signal.rate_hz);
    double samples = WEIGHTING_SETTLE_S * spec->signal.rate_hz + 4 * WEIGHTING_SIDE_TAPS;
    meter->settling_samples = (size_t)fmin(samples, MAX_SETTLING_SAMPLES);
    meter->scratch = malloc(3 * meter->settling_samples * sizeof *meter->scratch);
    if (!meter->scratch) {
        fail_memory(error);
        level_meter_destroy(&meter);
    }
    return meter;
}

void level_meter_destroy(struct level_meter **meter)
{
    if (*meter)
        free((*meter)->scratch);
    free(*meter);
    *meter = NULL;
}

uint64_t level_meter_settling_samples(const struct level_meter *meter)
{
    return meter->settling_samples;
}

static inline double sample_value(const uint8_t *bytes, spectrad_sample_format format)
{
    if (format == SPECTRAD_SAMPLE_F32) {
        float value;
        memcpy(&value, bytes, sizeof value);
        return isfinite(value) ? value : 0;
    }
    if (format == SPECTRAD_SAMPLE_S16)
        return (int16_t)(bytes[0] | bytes[1] << 8) * 0x1p-15;
    uint32_t word = (uint32_t)(bytes[0] | bytes[1] << 8 | bytes[2] << 16);
    word = format == SPECTRAD_SAMPLE_S24 ? word << 8 : word | (uint32_t)bytes[3] << 24;
    return (int32_t)word * 0x1p-31;
}

static void add_input(const struct level_meter *meter, const uint8_t *samples, size_t count,
                      uint32_t input, double share, double *values)
{
    spectrad_sample_format format = meter->spec->signal.sample_format;
    samples += input * spectrad_sample_bytes(format);
    for (size_t i = 0; i < count; i++)
        values[i] += share * sample_value(samples + i * meter->sample_bytes, format);
}

static void select_channel(const struct level_meter *meter, const uint8_t *samples, size_t count,
                           uint32_t channel, double *values)
{
    const spectrad_stft_params *stft = &meter->spec->stft;
    uint32_t inputs = meter->spec->signal.channels;
    memset(values, 0, count * sizeof *values);
    if (stft->select == SPECTRAD_SELECT_MIX) {
        for (uint32_t input = 0; input < inputs; input++)
            add_input(meter, samples, count, input, 1.0 / inputs, values);
    } else if (stft->select == SPECTRAD_SELECT_SIDE) {
        add_input(meter, samples, count, 0, 0.5, values);
        add_input(meter, samples, count, 1, -0.5, values);
    } else {
        bool is_listed = stft->select == SPECTRAD_SELECT_LIST;
        add_input(meter, samples, count, is_listed ? stft->channel_list[channel] : channel, 1,
                  values);
    }
}

/* A filter that starts from silence rings, far louder than a low tone comes through it. To leave
 * out the first samples instead would miss whatever happens in them. */
static void settle_on_prediction(struct level_meter *meter, const uint8_t *samples, size_t count,
                                 uint32_t channel)
{
    size_t length = meter->settling_samples, known = MIN(count, length), fade = length / 4;
    double *past = meter->scratch, *opening = past + length;
    select_channel(meter, samples, known, channel, opening);
    predict_past(opening, opening + length, known, past, length);
    for (size_t i = 0; i < fade; i++)
        past[i] *= (double)i / (double)fade;
    for (size_t i = 0; i < length; i += BLOCK)
        weighting_filter_run(&meter->filter, &meter->channels[channel].filter, past + i,
                             MIN(BLOCK, length - i));
}

static void add_block(struct level_meter *meter, const uint8_t *samples, size_t count,
                      uint32_t channel)
{
    struct channel_meter *totals = &meter->channels[channel];
    double values[BLOCK], peak = totals->peak, squares = 0;
    select_channel(meter, samples, count, channel, values);
    for (size_t i = 0; i < count; i++)
        peak = MAX(peak, fabs(values[i]));
    if (meter->spec->weighting != WEIGHTING_Z)
        weighting_filter_run(&meter->filter, &totals->filter, values, count);
    for (size_t i = 0; i < count; i++)
        squares += values[i] * values[i];
    totals->peak = peak;
    totals->squares += squares;
}

void level_meter_add(struct level_meter *meter, const void *samples, size_t count)
{
    uint32_t channels = meter->spec->channels;
    if (meter->scratch && count > 0) {
        for (uint32_t channel = 0; channel < channels; channel++)
            settle_on_prediction(meter, samples, count, channel);
        free(meter->scratch);
        meter->scratch = NULL;
    }
    for (size_t i = 0; i < count; i += BLOCK)
        for (uint32_t channel = 0; channel < channels; channel++)
            add_block(meter, (const uint8_t *)samples + i * meter->sample_bytes,
                      MIN(BLOCK, count - i), channel);
    meter->counted += count;
}

static double reading_db(const struct level_meter *meter, double power)
{
    return fmax(10 * log10(power) + meter->spec->offset_db, SPECTRAD_FLOOR_DB);
}

struct levels level_meter_read(const struct level_meter *meter, uint32_t channel)
{
    const struct channel_meter *totals = &meter->channels[channel];
    return (struct levels){
        .rms_db = reading_db(meter, 2 * totals->squares / (double)MAX(meter->counted, 1)),
        .peak_db = reading_db(meter, totals->peak * totals->peak),
    };
}
