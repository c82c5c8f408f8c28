#include "codec/axis.h"

#include <math.h>

#define MEL_CORNER_HZ 700.0

static bool is_logarithmic(enum figure_scale scale)
{
    return scale == FIGURE_LOG || scale == FIGURE_OCTAVE;
}

static double warp(enum figure_scale scale, double value)
{
    if (scale == FIGURE_MEL)
        return log1p(value / MEL_CORNER_HZ);
    return is_logarithmic(scale) ? log(value) : value;
}

static double unwarp(enum figure_scale scale, double place)
{
    if (scale == FIGURE_MEL)
        return MEL_CORNER_HZ * expm1(place);
    return is_logarithmic(scale) ? exp(place) : place;
}

struct axis axis_around(enum figure_scale scale, const double *centres, size_t count, double low,
                        double high)
{
    if (low < high && (low > 0 || !is_logarithmic(scale)))
        return (struct axis){scale, low, high};
    double first = warp(scale, centres[0]), last = warp(scale, centres[count - 1]);
    double half_step = last > first ? (last - first) / (double)(count - 1) / 2 : 0.5;
    return (struct axis){scale, fmax(unwarp(scale, first - half_step), fmin(centres[0], 0)),
                         unwarp(scale, last + half_step)};
}

double axis_fraction(const struct axis *axis, double value)
{
    double low = warp(axis->scale, axis->low);
    return (warp(axis->scale, value) - low) / (warp(axis->scale, axis->high) - low);
}

void axis_share_out(const struct axis *axis, const double *centres, size_t count,
                    struct axis_cell *cells, int pixels)
{
    size_t next = 0;
    double behind = -INFINITY, ahead = axis_fraction(axis, centres[0]) * pixels;
    for (int pixel = 0; pixel < pixels; pixel++) {
        size_t first = next;
        while (next < count && (ahead < pixel + 1 || pixel == pixels - 1)) {
            behind = ahead;
            ahead = ++next < count ? axis_fraction(axis, centres[next]) * pixels : INFINITY;
        }
        if (first == next && first > 0 && (first == count || pixel + 0.5 < (behind + ahead) / 2))
            first--;
        cells[pixel] = (struct axis_cell){first, next > first ? next : first + 1};
    }
}
