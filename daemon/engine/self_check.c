#include "engine/self_check.h"

#include "base/error.h"
#include "engine/roots.h"

/* The signal is a decay, which involves every sample, plus an impulse, which involves every bin.
 * Each adds about 1 to the spectrum. This looks for failure, not for the last digit. */
static const double tolerance = 1e-4;

static uint32_t impulse_position(uint32_t size)
{
    return (size / 3) | 1;
}

void self_check_signal(uint32_t size, float *samples)
{
    for (uint32_t n = 0; n < size; n++)
        samples[n] = (float)(exp(-(double)n / size) / size + (n == impulse_position(size)));
}

bool self_check_spectrum(uint32_t size, const float *spectrum, spectrad_error *error)
{
    double decay = exp(-1.0 / size);
    for (size_t bin = 0; bin <= size / 2; bin++) {
        double complex expected = (1 - exp(-1)) / size / (1 - decay * root_of_unity(bin, size)) +
                                  root_of_unity((uint64_t)bin * impulse_position(size), size);
        double complex found = spectrum[2 * bin] + I * spectrum[2 * bin + 1];
        if (!(cabs(found - expected) <= tolerance))
            return fail(error, SPECTRAD_ERROR_SELF_CHECK,
                        "the transform of size %u failed its self-check (bin %zu is %g%+gi, not "
                        "%g%+gi); try another size or device",
                        size, bin, creal(found), cimag(found), creal(expected), cimag(expected));
    }
    return true;
}
