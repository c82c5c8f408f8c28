/* The inner loops. The files kernels_*.c are compiled once for each instruction set, and a context
 * takes the widest that its processor has. No kernel's output may overlap its input. */
#pragma once

#include "spectrad.h"

/* No instruction set has more floats in a vector. */
enum { MAX_LANES = 16 };

/* Interleaved samples, from the first one of the first channel wanted. */
struct samples {
    const unsigned char *first;
    const unsigned char *end; /* vectors read other channels too, but nothing from here on */
    size_t stride;
    spectrad_sample_format format;
};

struct sample_kernels {
    /* Converts `count` samples of each of `channels` neighbours into rows `pitch` floats apart. */
    void (*split)(const struct samples *from, uint32_t channels, size_t count, float *rows,
                  size_t pitch);
    void (*multiply)(const float *samples, const float *window, size_t count, float *windowed);
};

/* What turns the complex transform of `pairs` pairs of real samples into their real transform. */
struct untangling {
    size_t pairs;                  /* at least 2 * MAX_LANES */
    const float *real, *imaginary; /* exp(-i pi k / pairs) / 2, for k to pairs / 2 inclusive */
};

/* A power from these is finite, and leaves room for sums. */
struct spectrum_kernels {
    void (*make_complex)(const float *real, size_t count, float *values);
    /* `tangled` holds its first value again after its last. */
    void (*untangle)(const struct untangling *how, const float *tangled, float *spectrum);
    void (*untangle_power)(const struct untangling *how, const float *tangled, float *power);
    void (*power)(const float *spectrum, size_t bins, float *power);
    void (*copy_finite)(const float *values, size_t count, float *finite);

    void (*keep_largest)(const float *values, size_t count, float *largest);
    void (*add)(const float *values, size_t count, double *sums);
    void (*scale_sums)(const double *sums, size_t count, double factor, float *values);

    void (*amplitudes)(const float *power, size_t count, float *amplitudes);
    void (*decibels)(const float *power, size_t count, float *decibels);
    void (*levels)(const float *power, size_t count, float floor_db, float steps_per_db,
                   uint8_t *levels);
};

struct kernels {
    const char *name;
    const struct sample_kernels *samples;
    const struct spectrum_kernels *spectra;
};

extern const struct sample_kernels samples_baseline, samples_avx2, samples_avx512;
extern const struct spectrum_kernels spectra_baseline, spectra_avx2, spectra_avx512;

struct kernels kernels_choose(void);
