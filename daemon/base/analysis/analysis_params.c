/* The tables that the engine takes for an analysis's gains and bands. */
#include "base/analysis/analysis_options.h"

#include "base/error.h"

#include <math.h>
#include <stdlib.h>

double analysis_spec_power_gain(const struct analysis_spec *spec, double hz)
{
    double db = spec->offset_db - correction_db(spec->correction, hz);
    return weighting_power_gain(spec->weighting, hz) * exp(db * (M_LN10 / 10));
}

static bool add_gains(spectrad_stft_params *params, const struct analysis_spec *spec)
{
    if (spec->weighting == WEIGHTING_Z && spec->offset_db == 0 && !spec->correction)
        return true;
    float *gains = calloc(spec->axis.last_bin + 1, sizeof *gains);
    for (uint32_t bin = 0; gains && bin <= spec->axis.last_bin; bin++)
        gains[bin] = (float)analysis_spec_power_gain(spec, bin * spec->axis.bin_hz);
    params->power_gains = gains;
    return gains != NULL;
}

static bool add_bands(spectrad_stft_params *params, const struct frequency_axis *axis)
{
    if (axis->scale == SCALE_BINS)
        return true;
    spectrad_band *bands = calloc(axis->count, sizeof *bands);
    for (uint32_t i = 0; bands && i < axis->count; i++)
        bands[i] = frequency_axis_band(axis, i);
    params->bands = bands;
    params->band_count = axis->count;
    return bands != NULL;
}

bool analysis_params_make(spectrad_stft_params *params, const struct analysis_spec *spec,
                          spectrad_error *error)
{
    *params = spec->stft;
    if (add_gains(params, spec) && add_bands(params, &spec->axis))
        return true;
    analysis_params_clear(params);
    return fail_memory(error);
}

void analysis_params_clear(spectrad_stft_params *params)
{
    free((void *)params->power_gains);
    free((void *)params->bands);
    params->power_gains = NULL;
    params->bands = NULL;
    params->band_count = 0;
}
