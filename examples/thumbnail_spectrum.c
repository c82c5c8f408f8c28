/* Finds the strongest stripes in pictures. Two plans are made once; for each picture one batch
 * shrinks it and transforms the result, which never leaves the device. */
#include <spectrad.h>

#include <math.h>
#include <stdio.h>

enum { SIDE = 512, SMALL = 64, COLUMNS = SMALL / 2 + 1, STEPS = 2 };

struct chain {
    spectrad_plan *plans[STEPS];
    spectrad_buffer *buffers[STEPS + 1]; /* each plan reads one and writes the next */
    spectrad_batch *batch;
};

static bool make_chain(struct chain *chain, spectrad_context *context, spectrad_error *error)
{
    spectrad_resample_params shrink = {
        .size = sizeof shrink,
        .width = SIDE,
        .height = SIDE,
        .output_width = SMALL,
        .output_height = SMALL,
    };
    spectrad_fft_params transform = {
        .size = sizeof transform,
        .dimensions = 2,
        .lengths = {SMALL, SMALL},
        .kind = SPECTRAD_FFT_REAL_FORWARD,
    };
    if (!(chain->plans[0] = spectrad_plan_resample(context, &shrink, error)) ||
        !(chain->plans[1] = spectrad_plan_fft(context, &transform, error)))
        return false;

    const spectrad_plan_info *first = spectrad_plan_describe(chain->plans[0]);
    const spectrad_plan_info *second = spectrad_plan_describe(chain->plans[1]);
    spectrad_buffer_params buffers[] = {
        {.size = sizeof *buffers, .bytes = first->input_bytes},
        {.size = sizeof *buffers, .bytes = first->output_bytes, .memory = SPECTRAD_MEMORY_DEVICE},
        {.size = sizeof *buffers, .bytes = second->output_bytes},
    };
    for (int i = 0; i <= STEPS; i++) {
        if (!(chain->buffers[i] = spectrad_buffer_create(context, &buffers[i], error)))
            return false;
    }
    return (chain->batch = spectrad_batch_create(context, error)) != NULL;
}

static bool run_chain(struct chain *chain, spectrad_error *error)
{
    for (int i = 0; i < STEPS; i++) {
        spectrad_plan_work work = {
            .size = sizeof work,
            .plan = chain->plans[i],
            .input = chain->buffers[i],
            .output = chain->buffers[i + 1],
        };
        if (!spectrad_batch_add_plan(chain->batch, &work, error))
            return false;
    }
    return spectrad_batch_submit(chain->batch, error) &&
           spectrad_batch_collect(chain->batch, SPECTRAD_FOREVER, error);
}

static void destroy_chain(struct chain *chain)
{
    spectrad_batch_destroy(&chain->batch);
    for (int i = 0; i <= STEPS; i++)
        spectrad_buffer_destroy(&chain->buffers[i]);
    for (int i = 0; i < STEPS; i++)
        spectrad_plan_destroy(&chain->plans[i]);
}

static void draw_stripes(float *picture, int across, int down)
{
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++)
            picture[y * SIDE + x] = (float)cos(2 * M_PI * (across * x + down * y) / SIDE);
    }
}

static void print_strongest(const float (*bins)[2])
{
    int best = 0;
    for (int i = 1; i < SMALL * COLUMNS; i++)
        best = hypotf(bins[i][0], bins[i][1]) > hypotf(bins[best][0], bins[best][1]) ? i : best;
    printf("%d cycles across and %d down, of amplitude %.1f\n", best % COLUMNS, best / COLUMNS,
           2 * hypotf(bins[best][0], bins[best][1]) / (SMALL * SMALL));
}

int main(void)
{
    spectrad_error error;
    struct chain chain = {0};
    spectrad_context *context = spectrad_context_create(NULL, &error);
    bool done = context && make_chain(&chain, context, &error);
    for (int picture = 1; done && picture <= 3; picture++) {
        draw_stripes(spectrad_buffer_data(chain.buffers[0]), 3 * picture, picture);
        done = run_chain(&chain, &error);
        if (done)
            print_strongest(spectrad_buffer_data(chain.buffers[STEPS]));
    }
    if (!done)
        fprintf(stderr, "%s\n", error.message);
    destroy_chain(&chain);
    spectrad_context_destroy(&context);
    return !done;
}
