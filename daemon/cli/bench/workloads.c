#include "cli/bench/workloads.h"

#include "base/macros.h"

#include <stdio.h>

/* Zero means the default: 48 kHz, mono floats, a hop of a quarter, and every bin of every frame. */
struct recipe {
    uint32_t size, hop, rate_hz;
    spectrad_sample_format format;
    uint32_t channels;
    enum frequency_scale scale;
    uint32_t bands, merged;
    bool is_from_host;
};

/* From host to host the bus sets the pace, so few rows need that figure. */
static const struct recipe recipes[] = {
    {400, .is_from_host = true},
    {.size = 480},
    {512, .is_from_host = true},
    {.size = 882},
    {.size = 960},
    {1019, .is_from_host = true},
    {1024, .is_from_host = true},
    {.size = 1920},
    {2048, .is_from_host = true},
    {4096, .is_from_host = true},
    {4800, .is_from_host = true},
    {16384, .is_from_host = true},
    {.size = 32768},
    {.size = 44100},
    {.size = 48000},
    {65536, .is_from_host = true},
    {2048, .format = SPECTRAD_SAMPLE_S16, .channels = 2},
    {2048, .format = SPECTRAD_SAMPLE_S16, .channels = 8},
    {2048, .format = SPECTRAD_SAMPLE_S16, .channels = 64},
    {2048, .format = SPECTRAD_SAMPLE_S16, .channels = 4096},
    {2048, .format = SPECTRAD_SAMPLE_S16, .channels = 4096, .merged = 8},
    {2048, .format = SPECTRAD_SAMPLE_S16, .channels = 4096, .scale = SCALE_LOG, .bands = 128},
    {2048, .format = SPECTRAD_SAMPLE_S16, .channels = 4096, .scale = SCALE_LOG, .bands = 128,
     .merged = 8},
    {2048, .scale = SCALE_LOG, .bands = 128},
    {2048, .format = SPECTRAD_SAMPLE_S16, .scale = SCALE_LOG, .bands = 512, .merged = 176,
     .is_from_host = true},
    {400, .hop = 160, .rate_hz = 16000, .scale = SCALE_MEL_SLANEY, .bands = 80},
};
_Static_assert(COUNT_OF(recipes) == WORKLOAD_COUNT, "WORKLOAD_COUNT is out of date");

/* Adds a part to the name, unless its number is 0. */
static void add_to_name(struct workload *workload, const char *before, uint32_t number,
                        const char *after)
{
    size_t length = strlen(workload->name);
    if (number > 0)
        snprintf(workload->name + length, sizeof workload->name - length, "%s%u%s", before, number,
                 after);
}

static void name_workload(struct workload *workload, const struct recipe *recipe)
{
    add_to_name(workload, "stft/", recipe->size, "");
    add_to_name(workload, "/hop", recipe->hop, "");
    add_to_name(workload, "/s", recipe->format == SPECTRAD_SAMPLE_S16 ? 16 : 0, "");
    add_to_name(workload, "/", recipe->channels, "ch");
    add_to_name(workload, recipe->scale == SCALE_LOG ? "/log" : "/mel", recipe->bands, "");
    add_to_name(workload, "/merge", recipe->merged, "");
}

bool workload_make(struct workload *workload, size_t index, uint32_t usual, uint32_t most,
                   spectrad_error *error)
{
    struct recipe recipe = recipes[index];
    uint32_t group = MAX(recipe.merged, 1), hop = recipe.hop ? recipe.hop : (recipe.size + 2) / 4;
    recipe.channels = MIN(recipe.channels, most / recipe.size / group);
    struct signal_format signal = {recipe.rate_hz ? recipe.rate_hz : 48000, MAX(recipe.channels, 1),
                                   recipe.format};
    *workload = (struct workload){
        .windows = MAX(usual / recipe.size / signal.channels / group, 1) * group,
        .is_plain = recipe.format == SPECTRAD_SAMPLE_F32 && !recipe.channels && !recipe.hop &&
                    !recipe.bands && !recipe.merged,
        .is_from_host = recipe.is_from_host,
    };
    name_workload(workload, &recipe);

    struct analysis_options options = {
        .named = NAMED_WINDOW_SIZE | NAMED_HOP | NAMED_SCALE | NAMED_FPS |
                 (recipe.bands ? NAMED_BANDS : 0),
        .window_size = sample_length_of(recipe.size),
        .hop = sample_length_of(hop),
        .scale = {.scale = recipe.scale},
        .bands = recipe.bands,
        .fps = recipe.merged ? signal.rate_hz / hop / recipe.merged : 0,
    };
    return analysis_spec_resolve(&workload->spec, NULL, &options, &signal, error);
}

size_t workload_input_bytes(const struct workload *workload)
{
    struct grid grid = analysis_spec_grid(&workload->spec);
    return grid_samples(&grid, workload->windows) * signal_sample_bytes(&workload->spec.signal);
}

size_t workload_output_bytes(const struct workload *workload)
{
    return workload_frames(workload) * frame_layout_bytes(&workload->spec.layout);
}
