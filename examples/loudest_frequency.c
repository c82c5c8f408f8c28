/* Finds the loudest frequency in each half second of a signal. */
#include <spectrad.h>

#include <math.h>
#include <stdio.h>

enum { RATE = 48000, SIZE = 4800, BINS = SIZE / 2 + 1, GROUPS = 2 };

int main(void)
{
    static float samples[RATE], decibels[GROUPS][BINS];
    for (int n = 0; n < RATE; n++)
        samples[n] = (float)(0.5 * sin(2 * M_PI * (n < RATE / 2 ? 440 : 1000) * n / RATE));

    spectrad_stft_params params = {
        .size = sizeof params,
        .window_size = SIZE,
        .hop_samples = SIZE,
        .group_frames = 5,
    };
    spectrad_error error;
    spectrad_context *context = spectrad_context_create(NULL, &error);
    spectrad_stft *stft = context ? spectrad_stft_create(context, &params, &error) : NULL;
    bool done = stft && spectrad_stft_run(stft, samples, RATE, decibels, sizeof decibels, &error);
    spectrad_stft_destroy(&stft);
    spectrad_context_destroy(&context);
    if (!done) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    for (int group = 0; group < GROUPS; group++) {
        int loudest = 0;
        for (int bin = 1; bin < BINS; bin++)
            loudest = decibels[group][bin] > decibels[group][loudest] ? bin : loudest;
        printf("%d Hz at %.2f dBFS\n", loudest * RATE / SIZE, decibels[group][loudest]);
    }
    return 0;
}
