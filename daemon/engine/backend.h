/* The interface between spectrad.h's functions and a back end (vulkan/ or cpu/).
 *
 * The files in this folder validate every argument and keep the state that does not depend on the
 * device, so a back end only computes. A back end extends the structs below: its own context,
 * buffer, analysis, plan and batch each have one of them as their first member, `common`. */
#pragma once

#include "spectrad.h"

#include <stdatomic.h>

/* Thread-safety: constant once created, except for its atomics, so any thread may use it. */
struct spectrad_context {
    const struct backend *backend;
    spectrad_context_params params; /* `budget` is never NULL, and `device` always is */
    spectrad_device_info device;
    atomic_bool lost;
    _Atomic uint64_t dropped_plans;
};

struct spectrad_buffer {
    spectrad_context *context;
    size_t bytes;
    spectrad_memory memory;
    void *data; /* NULL if the host cannot address it */
};

/* A band of the output: the largest or the sum of a run of bins' powers, each times its weight. */
struct weighted_band {
    uint32_t first_bin, bin_count;
    float first_weight, weight, last_weight; /* all the same in a band of one bin */
    uint32_t table_offset; /* of its bins' factors in `band_weights`, which replace those three */
};

/* An analysis's parameters, validated and turned into the tables that back ends need. */
struct stft_shape {
    spectrad_stft_params params; /* with defaults filled in; its tables are copied below */
    uint32_t channels, bins;     /* that the transform computes */
    uint32_t values;             /* of a channel in the output: its bands, or the bins kept */
    uint32_t *sources;           /* the input channel of each selected one; {0} for mix and side */
    float *window;               /* scaled, so that |X|^2 is power in the unit asked for */
    float edge_gain;             /* a further factor on the power at 0 Hz and at rate / 2 */
    float *power_gains;          /* for each bin, or NULL */
    float *channel_gains;        /* for each channel, or NULL; needs power_gains */
    struct weighted_band *bands; /* `values` of them, or NULL */
    float *band_weights;         /* for SPECTRAD_BANDS_WEIGHTED, or NULL */
    uint32_t band_weight_count;
    double noise_bandwidth_bins;
    struct reassignment *reassignment; /* or NULL; it takes the place of the transform */
};

/* Thread-safety: one thread at a time, but any thread may prepare it meanwhile (see spectrad.h). */
struct spectrad_stft {
    spectrad_context *context;
    struct stft_shape shape;
    spectrad_stft_info info;
    /* The state after all the work that has been added to batches so far. `carried_frames` counts
     * the frames of the group that is still being merged. */
    uint64_t carried_frames;
    bool has_average;
};

/* One spectrad_stft_work in a batch, validated and with its stride filled in. */
struct stft_task {
    spectrad_stft_work work;
    uint64_t carried_frames; /* of the unfinished group, from earlier tasks */
    bool has_average;        /* from earlier tasks; if not, the first frame starts one */
    uint32_t output_frames;
    size_t input_bytes, output_bytes;
};

enum plan_kind { PLAN_FFT, PLAN_VIEW, PLAN_DCT, PLAN_RESAMPLE, PLAN_CONVOLVE, PLAN_FILTER };

struct spectrad_plan {
    spectrad_context *context;
    enum plan_kind kind;
    union { /* validated, with defaults filled in */
        spectrad_fft_params fft;
        spectrad_view_params view;
        spectrad_dct_params dct;
        spectrad_resample_params resample;
        spectrad_convolve_params convolve;
        spectrad_filter_params filter;
    } params;
    spectrad_plan_info info;
    spectrad_batch *own_batch; /* for spectrad_plan_run */
};

struct batch_task {
    bool is_plan;
    union {
        struct stft_task stft;
        spectrad_plan_work plan; /* validated */
    };
};

/* Thread-safety: one thread at a time. While it is in flight, the back end's threads read it. */
struct spectrad_batch {
    spectrad_context *context;
    struct batch_task *tasks;
    size_t task_count, task_capacity;
    bool in_flight;
    uint64_t compute_ns;
};

struct backend {
    const char *name; /* begins the keys of its entries in the plan cache */

    bool (*list_devices)(spectrad_device_visitor *visit, void *user, spectrad_error *error);

    /* Each `create` gets the common part of its object, and copies it into the struct that it
     * makes. */
    spectrad_context *(*context_create)(const spectrad_context *common, const char *device,
                                        spectrad_error *error);
    void (*context_destroy)(spectrad_context *context);

    spectrad_buffer *(*buffer_create)(const spectrad_buffer *common, spectrad_error *error);
    void (*buffer_destroy)(spectrad_buffer *buffer);
    /* Only for buffers without `data`. */
    bool (*buffer_write)(spectrad_buffer *buffer, size_t offset, const void *data, size_t bytes,
                         spectrad_error *error);
    bool (*buffer_read)(spectrad_buffer *buffer, size_t offset, void *data, size_t bytes,
                        spectrad_error *error);

    spectrad_stft *(*stft_create)(const spectrad_stft *common, spectrad_error *error);
    void (*stft_destroy)(spectrad_stft *stft);
    bool (*stft_prepare)(spectrad_stft *stft, uint32_t frames, spectrad_error *error);
    bool (*stft_is_prepared)(const spectrad_stft *stft, uint32_t frames);

    spectrad_plan *(*plan_create)(const spectrad_plan *common, spectrad_error *error);
    void (*plan_destroy)(spectrad_plan *plan);

    spectrad_batch *(*batch_create)(const spectrad_batch *common, spectrad_error *error);
    void (*batch_destroy)(spectrad_batch *batch);
    /* Allocates all that the task will need, so that submitting cannot run out of memory. */
    bool (*batch_reserve)(spectrad_batch *batch, const struct batch_task *task,
                          spectrad_error *error);
    bool (*batch_submit)(spectrad_batch *batch, spectrad_error *error);
    bool (*batch_collect)(spectrad_batch *batch, uint64_t timeout_ns, spectrad_error *error);
};

/* Given SPECTRAD_BACKEND_AUTO, the Vulkan back end refuses a software device. */
extern const struct backend vulkan_backend;
extern const struct backend cpu_backend; /* with HAVE_FFTW */
