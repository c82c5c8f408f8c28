#include "job/sound/trial_params.h"

#include "base/digest.h"
#include "base/macros.h"

#include <glib.h>

uint64_t stft_params_shape(const spectrad_stft_params *params)
{
    const spectrad_reassignment *reassignment = params->reassignment;
    const uint64_t words[] = {
        params->sample_format,
        params->channel_count,
        params->channel_list_length,
        params->select,
        params->window,
        (uint64_t)(1000 * params->window_parameter),
        params->window_size,
        params->hop_samples,
        params->fft_size,
        params->unit,
        g_bit_storage(params->group_frames), /* since each zoom of the viewer changes it */
        params->merge,
        params->power_gains != NULL,
        params->channel_gains != NULL,
        params->average_frames > 0,
        params->band_count,
        params->band_rule,
        params->bin_count,
        reassignment ? 1 + reassignment->band_count : 0,
        reassignment ? reassignment->flags : 0,
        reassignment && reassignment->power_gain,
    };
    return digest_of_words(words, COUNT_OF(words));
}

static double no_gain(const void *user, double hz)
{
    (void)user, (void)hz;
    return 1;
}

/* NULL gives NULL. */
#define COPY_OF(table, count) g_memdup2(table, (count) * sizeof *(table))

spectrad_stft_params stft_params_copy(const spectrad_stft_params *params, uint32_t channels)
{
    size_t weights = 0;
    for (uint32_t i = 0; params->band_weights && i < params->band_count; i++)
        weights += params->bands[i].bin_count;
    spectrad_reassignment *reassignment = COPY_OF(params->reassignment, 1);
    if (reassignment && reassignment->power_gain)
        reassignment->power_gain = no_gain; /* its `user` ends with the job */

    spectrad_stft_params copy = *params;
    copy.channel_list = COPY_OF(params->channel_list, params->channel_list_length);
    copy.power_gains = COPY_OF(params->power_gains, params->fft_size / 2 + 1);
    copy.bands = COPY_OF(params->bands, params->band_count);
    copy.channel_gains = COPY_OF(params->channel_gains, channels);
    copy.band_weights = COPY_OF(params->band_weights, weights);
    copy.reassignment = reassignment;
    return copy;
}

void stft_params_clear_copy(spectrad_stft_params *copy)
{
    g_free((void *)copy->channel_list);
    g_free((void *)copy->power_gains);
    g_free((void *)copy->bands);
    g_free((void *)copy->channel_gains);
    g_free((void *)copy->band_weights);
    g_free((void *)copy->reassignment);
}
