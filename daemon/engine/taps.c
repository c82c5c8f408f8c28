#include "engine/taps.h"

#include "base/error.h"
#include "base/macros.h"

#include <math.h>
#include <stdlib.h>

/* sinc(x) sinc(x / 3), with one sine: sin 3a = 3 sin a - 4 sin^3 a. */
static double lanczos(double x)
{
    double angle = M_PI / 3 * x, sine = sin(angle), square = sine * sine;
    return x == 0 ? 1 : square * (3 - 4 * square) / (3 * angle * angle);
}

/* Mitchell and Netravali's family, of which Keys' is the member with b = 0 and c = 1/2. */
static double cubic(double x, double b, double c)
{
    if (x < 1)
        return (((12 - 9 * b - 6 * c) * x + (12 * b + 6 * c - 18)) * x * x + (6 - 2 * b)) / 6;
    if (x < 2)
        return (2 - x) * (2 - x) * ((2 - x) * b - 6 * c * (x - 1)) / 6;
    return 0;
}

static double kernel(spectrad_resample_filter filter, double x)
{
    switch (filter) {
    case SPECTRAD_RESAMPLE_LANCZOS:
        return fabs(x) < 3 ? lanczos(x) : 0;
    case SPECTRAD_RESAMPLE_BICUBIC:
        return cubic(fabs(x), 0, 0.5);
    case SPECTRAD_RESAMPLE_MITCHELL:
        return cubic(fabs(x), 1.0 / 3, 1.0 / 3);
    case SPECTRAD_RESAMPLE_BILINEAR:
        return fmax(1 - fabs(x), 0);
    default:
        return x > -0.5 && x <= 0.5;
    }
}

static const double radii[] = {
    [SPECTRAD_RESAMPLE_LANCZOS] = 3,  [SPECTRAD_RESAMPLE_BICUBIC] = 2,
    [SPECTRAD_RESAMPLE_MITCHELL] = 2, [SPECTRAD_RESAMPLE_BILINEAR] = 1,
    [SPECTRAD_RESAMPLE_BOX] = 0.5,    [SPECTRAD_RESAMPLE_NEAREST] = 0,
};

static bool allocate(struct taps *taps, uint32_t inputs, uint32_t outputs, uint32_t longest_run,
                     spectrad_error *error)
{
    *taps = (struct taps){.inputs = inputs, .outputs = outputs, .longest_run = longest_run};
    taps->runs = calloc(outputs, sizeof *taps->runs);
    taps->weights = calloc((size_t)outputs * longest_run, sizeof *taps->weights);
    return (taps->runs && taps->weights) || fail_memory(error);
}

/* One axis of a resampling, of which the outputs `made` are wanted. */
struct resampled_axis {
    spectrad_resample_filter filter;
    uint32_t inputs, outputs;
    struct tap_run made;
    double step, stretch, reach; /* in inputs: between outputs, of the kernel's unit, to its end */
};

static struct resampled_axis axis_of(spectrad_resample_filter filter, uint32_t inputs,
                                     uint32_t outputs, struct tap_run made)
{
    if (inputs == outputs)
        filter = SPECTRAD_RESAMPLE_NEAREST;
    double step = (double)inputs / outputs, stretch = fmax(step, 1);
    return (struct resampled_axis){
        filter, inputs, outputs, made, step, stretch, radii[filter] * stretch};
}

static struct resampled_axis axis_down(const spectrad_resample_params *params)
{
    return axis_of(params->filter, params->height, params->output_height,
                   (struct tap_run){params->first_output_row, params->output_rows});
}

/* The centre of `output`, from that of an earlier one. For `nearest` it is accumulated instead of
 * multiplied, so that ties round as they do in Pillow. */
static double centre_of(const struct resampled_axis *axis, uint32_t output, uint32_t earlier,
                        double centre)
{
    if (axis->filter != SPECTRAD_RESAMPLE_NEAREST || axis->inputs == axis->outputs)
        return (output + 0.5) * axis->step;
    for (; earlier < output; earlier++)
        centre += axis->step;
    return centre;
}

static struct tap_run run_around(const struct resampled_axis *axis, double centre)
{
    if (axis->filter == SPECTRAD_RESAMPLE_NEAREST)
        return (struct tap_run){MIN((uint32_t)centre, axis->inputs - 1), 1};
    uint32_t first = (uint32_t)fmax(centre - axis->reach + 0.5, 0);
    return (struct tap_run){first,
                            (uint32_t)fmin(centre + axis->reach + 0.5, axis->inputs) - first};
}

/* A whole output takes the whole input, although `nearest` may skip its ends. */
static struct tap_run inputs_of(const struct resampled_axis *axis)
{
    struct tap_run made = axis->made;
    if (made.count == axis->outputs)
        return (struct tap_run){0, axis->inputs};
    double centre = centre_of(axis, made.first, 0, axis->step / 2);
    uint32_t first = run_around(axis, centre).first;
    struct tap_run last =
        run_around(axis, centre_of(axis, made.first + made.count - 1, made.first, centre));
    return (struct tap_run){first, last.first + last.count - first};
}

struct tap_run resampling_input_rows(const spectrad_resample_params *params)
{
    struct resampled_axis down = axis_down(params);
    return inputs_of(&down);
}

static void weigh_run(const struct resampled_axis *axis, double centre, struct tap_run run,
                      float *weights)
{
    double sum = 0;
    for (uint32_t i = 0; i < run.count; i++) {
        weights[i] =
            (float)kernel(axis->filter, (run.first + i - centre + 0.5) * (1 / axis->stretch));
        sum += weights[i];
    }
    for (uint32_t i = 0; i < run.count && sum != 0; i++)
        weights[i] = (float)(weights[i] / sum);
}

static bool taps_for_axis(struct taps *taps, struct resampled_axis axis, spectrad_error *error)
{
    struct tap_run inputs = inputs_of(&axis);
    uint32_t longest_run = (uint32_t)fmin(ceil(2 * axis.reach) + 1, inputs.count);
    if (!allocate(taps, inputs.count, axis.made.count, longest_run, error))
        return false;
    double centre = centre_of(&axis, axis.made.first, 0, axis.step / 2);
    for (uint32_t i = 0, output = axis.made.first; i < taps->outputs; i++, output++) {
        struct tap_run run = run_around(&axis, centre);
        taps->runs[i] = (struct tap_run){run.first - inputs.first, run.count};
        if (axis.filter == SPECTRAD_RESAMPLE_NEAREST)
            taps->weights[i] = 1;
        else
            weigh_run(&axis, centre, run, taps->weights + (size_t)i * longest_run);
        centre = centre_of(&axis, output + 1, output, centre);
    }
    return true;
}

bool taps_for_resampling(struct taps *across, struct taps *down,
                         const spectrad_resample_params *params, spectrad_error *error)
{
    struct tap_run columns = {0, params->output_width};
    return taps_for_axis(across, axis_of(params->filter, params->width, columns.count, columns),
                         error) &&
           taps_for_axis(down, axis_down(params), error);
}

static double dct_basis(uint32_t frequency, uint32_t position, uint32_t block)
{
    return sqrt((frequency ? 2.0 : 1.0) / block) *
           cos(M_PI * frequency * (2 * position + 1) / (2 * block));
}

bool taps_for_block_dct(struct taps *taps, uint32_t inputs, uint32_t block, bool inverse,
                        spectrad_error *error)
{
    if (!allocate(taps, inputs, (uint32_t)round_up(inputs, block), block, error))
        return false;
    for (uint32_t i = 0; i < taps->outputs; i++) {
        uint32_t place = i % block, count = MIN(block, inputs - (i - place));
        taps->runs[i] = (struct tap_run){i - place, count};
        /* A partial block is filled by repeating the last input, which thus gets the missing
         * weights. */
        double last = 0;
        for (uint32_t j = 0; j < block; j++) {
            double weight = inverse ? dct_basis(j, place, block) : dct_basis(place, j, block);
            last = j < count ? weight : last + weight;
            taps->weights[(size_t)i * block + MIN(j, count - 1)] = (float)last;
        }
    }
    return true;
}

void taps_clear(struct taps *taps)
{
    free(taps->runs);
    free(taps->weights);
    *taps = (struct taps){0};
}
