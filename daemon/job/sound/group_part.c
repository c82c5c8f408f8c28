#include "job/sound/group_part.h"

#include <math.h>

/* The mean of two values' powers, in their unit. `share` is the weight of the first. */
static double mean_of(spectrad_unit unit, double first, double second, double share)
{
    if (unit == SPECTRAD_UNIT_DBFS || unit == SPECTRAD_UNIT_PSD)
        return 10 * log10(share * pow(10, first / 10) + (1 - share) * pow(10, second / 10));
    if (unit == SPECTRAD_UNIT_AMPLITUDE)
        return sqrt(share * first * first + (1 - share) * second * second);
    return share * first + (1 - share) * second;
}

void group_parts_merge(const spectrad_stft_params *params, struct group_part first,
                       struct group_part rest, size_t count)
{
    bool is_mean = params->merge == SPECTRAD_MERGE_MEAN || params->unit == SPECTRAD_UNIT_CROSS;
    double share = (double)first.frames / (double)(first.frames + rest.frames);
    for (size_t i = 0; i < count; i++)
        rest.values[i] = is_mean
                             ? (float)mean_of(params->unit, first.values[i], rest.values[i], share)
                             : fmaxf(first.values[i], rest.values[i]);
}
