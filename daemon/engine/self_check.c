#include "engine/self_check.h"

#include "base/error.h"
#include "engine/roots.h"

/* Where the impulse goes: an odd place near a third of the axis. That avoids symmetries, which
 * could hide a fault, and lies within the half that a real transform keeps. */
static uint64_t impulse_position(uint32_t length)
{
    return length == 1 ? 0 : (length / 3) | 1;
}

/* ---- The real transform of an analysis ------------------------------------------------------- */

/* The signal is an exponential decay, which involves every sample, plus an impulse, which involves
 * every bin. Each adds about 1 to the spectrum. The tolerance is wide, because the check looks for
 * a broken transform and not for lost accuracy. */
static const double spectrum_tolerance = 1e-4;

void self_check_signal(uint32_t size, float *samples)
{
    for (uint32_t n = 0; n < size; n++)
        samples[n] = (float)(exp(-(double)n / size) / size + (n == impulse_position(size)));
}

static double complex expected_bin(uint32_t size, size_t bin)
{
    return (1 - exp(-1)) / size / (1 - exp(-1.0 / size) * root_of_unity(bin, size)) +
           root_of_unity(bin * impulse_position(size), size);
}

bool self_check_spectrum(uint32_t size, const float *spectrum, spectrad_error *error)
{
    for (size_t bin = 0; bin <= size / 2; bin++) {
        double complex expected = expected_bin(size, bin);
        double complex found = spectrum[2 * bin] + I * spectrum[2 * bin + 1];
        if (!(cabs(found - expected) <= spectrum_tolerance))
            return fail(error, SPECTRAD_ERROR_SELF_CHECK,
                        "the transform of size %u failed its self-check (bin %zu is %g%+gi, not "
                        "%g%+gi); try another size or device",
                        size, bin, creal(found), cimag(found), creal(expected), cimag(expected));
    }
    return true;
}

bool self_check_powers(uint32_t size, const float *powers, spectrad_error *error)
{
    for (size_t bin = 0; bin <= size / 2; bin++) {
        double expected = cabs(expected_bin(size, bin));
        if (!(fabs(sqrtf(powers[bin]) - expected) <= spectrum_tolerance))
            return fail(error, SPECTRAD_ERROR_SELF_CHECK,
                        "the transform of size %u failed its self-check (bin %zu has a power of "
                        "%g, not %g); try another size or device",
                        size, bin, powers[bin], expected * expected);
    }
    return true;
}

/* ---- Transforms of any shape ----------------------------------------------------------------- */

uint64_t impulse_row(const struct fourier_shape *shape)
{
    return impulse_position(shape->lengths[2]) * shape->lengths[1] +
           impulse_position(shape->lengths[1]);
}

uint64_t impulse_column(const struct fourier_shape *shape)
{
    bool is_real = shape->kind == FOURIER_REAL_FORWARD || shape->kind >= FOURIER_DCT;
    return impulse_position(shape->lengths[0]) * (is_real ? 1 : 2);
}

static double complex axis_response(enum fourier_kind kind, uint32_t length, uint64_t index)
{
    uint64_t place = impulse_position(length);
    if (length == 1)
        return 1;
    if (kind == FOURIER_DCT)
        return 2 * creal(root_of_unity(index * (2 * place + 1), 4 * (uint64_t)length));
    if (kind == FOURIER_IDCT)
        return 2 * creal(root_of_unity(place * (2 * index + 1), 4 * (uint64_t)length));
    double complex root = root_of_unity(index * place, length);
    return kind == FOURIER_FORWARD || kind == FOURIER_REAL_FORWARD ? root : conj(root);
}

bool impulse_check(const struct fourier_shape *shape, uint64_t row, uint64_t first_column,
                   size_t count, const void *values, spectrad_error *error)
{
    const uint32_t *lengths = shape->lengths;
    double complex of_row = axis_response(shape->kind, lengths[1], row % lengths[1]) *
                            axis_response(shape->kind, lengths[2], row / lengths[1]);
    if (shape->kind == FOURIER_REAL_INVERSE && 2 * impulse_position(lengths[0]) % lengths[0] != 0)
        of_row *= 2; /* the bin's conjugate, which is not stored, adds as much */

    bool is_real = shape->kind >= FOURIER_REAL_INVERSE;
    double tolerance = shape->is_double ? 1e-10 : 1e-4;
    for (size_t i = 0; i < count; i++) {
        uint64_t column = first_column + i;
        double complex response =
            of_row * axis_response(shape->kind, lengths[0], is_real ? column : column / 2);
        double expected = is_real || column % 2 == 0 ? creal(response) : cimag(response);
        double found = shape->is_double ? ((const double *)values)[i] : ((const float *)values)[i];
        if (!(fabs(found - expected) <= tolerance))
            return fail(error, SPECTRAD_ERROR_SELF_CHECK,
                        "the transform of %u by %u by %u failed its self-check (a value is %g, not "
                        "%g); try another size or device",
                        lengths[0], lengths[1], lengths[2], found, expected);
    }
    return true;
}
