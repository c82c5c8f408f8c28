/* libspectrad: batched spectrum analysis on a GPU, or on the processor.
 *
 * Conventions
 * - A call that can fail returns false or NULL and fills its `error`, which may be NULL. The
 *   library never prints and never ends the process.
 * - A parameter struct begins with its size, and zero in any other member means the default.
 *   Later releases only append members, so compiled programs keep working:
 *
 *       spectrad_stft_params params = {.size = sizeof params, .window_size = 4096};
 *
 * - An `info` struct belongs to the library, and may grow in the same way. Enums may gain values.
 * - Destroy takes the address of a handle and clears it. A NULL handle is ignored. Destroy a
 *   context after everything that was made from it.
 * - Any thread may create and destroy objects of one context at any time. One object is used by
 *   one thread at a time, unless its function says otherwise.
 */
#ifndef SPECTRAD_H
#define SPECTRAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define SPECTRAD_API __attribute__((visibility("default")))
#else
#define SPECTRAD_API
#endif

/* The version of the library in use, as "MAJOR.MINOR.PATCH". */
SPECTRAD_API const char *spectrad_version(void);

/* ---- Errors -------------------------------------------------------------------------------- */

typedef enum spectrad_code {
    SPECTRAD_OK = 0,
    SPECTRAD_ERROR_INVALID = 1,     /* a bad argument */
    SPECTRAD_ERROR_UNSUPPORTED = 2, /* valid, but this build or device cannot do it */
    SPECTRAD_ERROR_NOT_FOUND = 3,   /* no such device, or no driver */
    SPECTRAD_ERROR_LIMIT = 4,       /* past the budget, or a limit of the device */
    SPECTRAD_ERROR_HOST_MEMORY = 5,
    SPECTRAD_ERROR_DEVICE_MEMORY = 6,
    SPECTRAD_ERROR_DEVICE_LOST = 7, /* destroy the context and make a new one */
    SPECTRAD_ERROR_TIMEOUT = 8,     /* not finished yet; the call may be repeated */
    SPECTRAD_ERROR_SELF_CHECK = 9,  /* a new plan got a known transform wrong */
    SPECTRAD_ERROR_SYSTEM = 10,     /* the driver, a library or the system failed */
} spectrad_code;

/* The one struct whose size is fixed for good. */
typedef struct spectrad_error {
    spectrad_code code;
    char message[1020]; /* one sentence in UTF-8 that names the cause */
} spectrad_error;

/* ---- Devices and contexts ------------------------------------------------------------------ */

typedef enum spectrad_backend {
    /* A hardware GPU, else the CPU back end, else software Vulkan; with a `device`, Vulkan. */
    SPECTRAD_BACKEND_AUTO = 0,
    SPECTRAD_BACKEND_VULKAN = 1,
    SPECTRAD_BACKEND_CPU = 2, /* FFTW; SPECTRAD_ERROR_UNSUPPORTED in a build without it */
} spectrad_backend;

typedef struct spectrad_device_info {
    size_t size;
    const char *name;
    const char *driver; /* its name and version */
    uint64_t memory_bytes;
    spectrad_backend backend;
    uint32_t index; /* among the devices of its back end */
    bool software;  /* Vulkan emulated on the processor */
} spectrad_device_info;

/* "auto", "vulkan", ...; NULL for a value that this release does not know. */
SPECTRAD_API const char *spectrad_backend_name(spectrad_backend backend);

/* Calls `visit` for each device; `device` is valid during the call only. Fails if a back end
 * cannot list its devices, after visiting those of the others. */
typedef void spectrad_device_visitor(const spectrad_device_info *device, void *user);
SPECTRAD_API bool spectrad_list_devices(spectrad_device_visitor *visit, void *user,
                                        spectrad_error *error);

/* A limit on the memory that plans and buffers hold, shared by any number of contexts. Plans that
 * nothing uses stay for reuse, and the least recently used go when room is needed. Contexts keep
 * their budget alive, so it may be destroyed before them. Whatever their budgets, a process's
 * contexts leave a quarter of a GPU's memory, up to 512 MiB, to other programs. */
typedef struct spectrad_budget spectrad_budget;
SPECTRAD_API spectrad_budget *spectrad_budget_create(uint64_t limit_bytes, spectrad_error *error);
SPECTRAD_API void spectrad_budget_destroy(spectrad_budget **budget);
SPECTRAD_API uint64_t spectrad_budget_used(spectrad_budget *budget); /* any thread */

/* Storage for compiled plans. A key is at most 64 characters of [a-z0-9-], and covers the device,
 * driver and library version. `load` returns what was stored, in memory from malloc, or NULL.
 * Entries carry a checksum, and a damaged one is ignored. Any thread may call these. */
typedef void *spectrad_cache_load(const char *key, size_t *bytes, void *user);
typedef void spectrad_cache_store(const char *key, const void *data, size_t bytes, void *user);

enum {
    SPECTRAD_CONTEXT_ALWAYS_VKFFT = 1, /* on Vulkan, never use the fused shader */
};

typedef struct spectrad_context_params {
    size_t size;
    const char *device;      /* an index, or part of a name in any letter case; NULL: the best */
    spectrad_budget *budget; /* NULL: no limit but the device's */
    spectrad_cache_load *cache_load;
    spectrad_cache_store *cache_store;
    void *cache_user;
    spectrad_backend backend;
    uint32_t flags;
} spectrad_context_params;

typedef struct spectrad_context spectrad_context;
SPECTRAD_API spectrad_context *spectrad_context_create(const spectrad_context_params *params,
                                                       spectrad_error *error);
SPECTRAD_API void spectrad_context_destroy(spectrad_context **context);
SPECTRAD_API const spectrad_device_info *spectrad_context_device(const spectrad_context *context);
SPECTRAD_API bool spectrad_context_is_lost(const spectrad_context *context); /* any thread */

/* How many of its idle plans have been dropped to make room. While this stays the same, an analysis
 * or a plan that the context has made before is quick to make again. Any thread may call it. */
SPECTRAD_API uint64_t spectrad_context_dropped_plans(const spectrad_context *context);

/* ---- Buffers ------------------------------------------------------------------------------- */

typedef enum spectrad_memory {
    /* The caller reads and writes it through spectrad_buffer_data. A batch uploads the parts that
     * it reads, each byte once, and downloads the parts that it writes. So on a discrete GPU it
     * counts twice against the budget. With unified memory nothing is copied. */
    SPECTRAD_MEMORY_HOST = 0,
    /* It stays on the device, and only spectrad_buffer_write and _read cross the bus. */
    SPECTRAD_MEMORY_DEVICE = 1,
} spectrad_memory;

typedef struct spectrad_buffer_params {
    size_t size;
    size_t bytes;
    spectrad_memory memory;
    uint32_t flags; /* none yet */
} spectrad_buffer_params;

typedef struct spectrad_buffer spectrad_buffer;
SPECTRAD_API spectrad_buffer *spectrad_buffer_create(spectrad_context *context,
                                                     const spectrad_buffer_params *params,
                                                     spectrad_error *error);
SPECTRAD_API void spectrad_buffer_destroy(spectrad_buffer **buffer);
SPECTRAD_API size_t spectrad_buffer_bytes(const spectrad_buffer *buffer);
/* NULL for SPECTRAD_MEMORY_DEVICE. Leave alone the parts that a submitted batch uses, and do not
 * write within 256 bytes of its output: some GPUs do not see the processor's cache. */
SPECTRAD_API void *spectrad_buffer_data(spectrad_buffer *buffer);
/* Both wait until the copy is done. */
SPECTRAD_API bool spectrad_buffer_write(spectrad_buffer *buffer, size_t offset, const void *data,
                                        size_t bytes, spectrad_error *error);
SPECTRAD_API bool spectrad_buffer_read(spectrad_buffer *buffer, size_t offset, void *data,
                                       size_t bytes, spectrad_error *error);

/* ---- The short-time Fourier transform ------------------------------------------------------ */

#define SPECTRAD_MAX_FFT_SIZE 1048576
#define SPECTRAD_MAX_CHANNELS 16384
#define SPECTRAD_MAX_BAND_WEIGHTS 16777216
#define SPECTRAD_MAX_REASSIGN_PADDING 256 /* fft_size / window_size */
#define SPECTRAD_FLOOR_DB (-200.0)

/* Little-endian and interleaved. Full scale is 1; a NaN or an infinity counts as 0. */
typedef enum spectrad_sample_format {
    SPECTRAD_SAMPLE_F32 = 0,
    SPECTRAD_SAMPLE_S16 = 1,
    SPECTRAD_SAMPLE_S24 = 2, /* packed in three bytes */
    SPECTRAD_SAMPLE_S32 = 3,
} spectrad_sample_format;

/* The bytes of one sample of one channel; 0 for an unknown format. */
SPECTRAD_API size_t spectrad_sample_bytes(spectrad_sample_format format);

/* Periodic, as scipy.signal.get_window makes them. */
typedef enum spectrad_window {
    SPECTRAD_WINDOW_HANN = 0,
    SPECTRAD_WINDOW_HAMMING = 1,
    SPECTRAD_WINDOW_BLACKMAN = 2,
    SPECTRAD_WINDOW_BLACKMAN_HARRIS = 3,
    SPECTRAD_WINDOW_NUTTALL = 4,
    SPECTRAD_WINDOW_FLATTOP = 5,
    SPECTRAD_WINDOW_RECT = 6,
    SPECTRAD_WINDOW_KAISER = 7, /* window_parameter is beta, 0 to 700 */
    SPECTRAD_WINDOW_TUKEY = 8,  /* window_parameter is alpha, 0 to 1 */
} spectrad_window;

/* Writes the `size` weights of a window, unscaled. */
SPECTRAD_API bool spectrad_window_weights(spectrad_window window, double parameter, uint32_t size,
                                          double *weights, spectrad_error *error);

typedef enum spectrad_select {
    SPECTRAD_SELECT_ALL = 0,
    SPECTRAD_SELECT_LIST = 1, /* the channels in `channel_list`, in its order */
    SPECTRAD_SELECT_MIX = 2,  /* the mean of all */
    SPECTRAD_SELECT_SIDE = 3, /* half of the first minus the second */
} spectrad_select;

/* With X = rfft(w * x, fft_size), and c = 2, except 1 at 0 Hz and at exactly rate / 2.
 * No dB value is below SPECTRAD_FLOOR_DB, and no value is NaN. */
typedef enum spectrad_unit {
    SPECTRAD_UNIT_DBFS = 0,      /* 20 log10(amplitude) */
    SPECTRAD_UNIT_PSD = 1,       /* 10 log10(c |X|^2 / (rate * sum(w^2))) */
    SPECTRAD_UNIT_AMPLITUDE = 2, /* c |X| / sum(w) */
    SPECTRAD_UNIT_COMPLEX = 3,   /* X, real and imaginary parts in turn; never merged */
    SPECTRAD_UNIT_POWER = 4,     /* |X|^2 */
    SPECTRAD_UNIT_CROSS = 5,     /* a spectrad_cross for each pair of channels */
} spectrad_unit;

/* One bin of SPECTRAD_UNIT_CROSS. It takes the selected channels in pairs, a reference x and then
 * a channel y; `channel_list` may name a reference many times. Each member is a product times
 * c / (rate * sum(w^2)), and a group of frames always gives their mean, as SciPy's welch and csd do
 * without detrending. Its size is fixed for good. */
typedef struct spectrad_cross {
    float xx, yy;                /* |X|^2 and |Y|^2 */
    float xy_real, xy_imaginary; /* conj(X) Y */
} spectrad_cross;

typedef enum spectrad_merge {
    SPECTRAD_MERGE_MAX = 0,
    SPECTRAD_MERGE_MEAN = 1, /* of power */
} spectrad_merge;

typedef enum spectrad_encoding {
    SPECTRAD_ENCODING_F32 = 0,
    SPECTRAD_ENCODING_U8 = 1, /* round(255 (dB - floor) / (ceiling - floor)), clamped */
} spectrad_encoding;

/* A run of at least one bin. Its size is fixed for good. */
typedef struct spectrad_band {
    uint32_t first_bin, bin_count;
    /* For SPECTRAD_BANDS_TOTAL: how much of its first and last bin it holds, from 0 to 1. A band of
     * one bin uses only the first. */
    float first_share, last_share;
} spectrad_band;

/* How the power of a band's bins becomes one value. */
typedef enum spectrad_band_rule {
    SPECTRAD_BANDS_MAX = 0,
    SPECTRAD_BANDS_MEAN = 1,
    SPECTRAD_BANDS_TOTAL = 2,    /* their sum, over the window's noise bandwidth in bins */
    SPECTRAD_BANDS_WEIGHTED = 3, /* their sum, each times its entry in `band_weights` */
} spectrad_band_rule;

enum {
    SPECTRAD_REASSIGN_LOG = 1, /* the bands are equally wide in log(hz + corner_hz), not in hz */
};

/* Each bin's power counts at its instantaneous frequency. A value is the sum of what lands on it,
 * over the window's noise bandwidth, so a steady tone reads its level in one value however narrow
 * that is. What lands outside the axis is left out. */
typedef struct spectrad_reassignment {
    size_t size;
    uint32_t band_count; /* default: the values are the bins, by `first_bin` and `bin_count` */
    uint32_t flags;
    double low_hz, high_hz; /* the lower edge of the first band, and the upper edge of the last */
    double corner_hz;       /* 700 gives the mel scale */
    /* A factor on the power that lands at a frequency, or NULL. spectrad_stft_create calls it 1,024
     * times for each octave, and keeps neither it nor `user`. */
    double (*power_gain)(const void *user, double hz);
    const void *user;
} spectrad_reassignment;

/* The stages are: select, window, transform, gains, average, bands, merge, encode. */
typedef struct spectrad_stft_params {
    size_t size;

    double rate_hz; /* needed for SPECTRAD_UNIT_PSD and _CROSS, and to reassign in hertz */
    spectrad_sample_format sample_format;
    uint32_t channel_count;       /* of the input; default 1 */
    const uint32_t *channel_list; /* counted from 0; copied */
    uint32_t channel_list_length;
    spectrad_select select;

    spectrad_window window;
    uint32_t window_size; /* 2 to SPECTRAD_MAX_FFT_SIZE; default 2048 */
    double window_parameter;
    uint64_t hop_samples; /* default: a quarter of the window */
    uint32_t fft_size;    /* zeros are appended; default window_size */
    spectrad_unit unit;

    uint64_t group_frames; /* so many frames merge into one output frame; default 1 */
    spectrad_merge merge;

    spectrad_encoding encoding;
    double floor_db, ceiling_db; /* of U8; -120 and 0 when both are 0 */

    uint64_t expected_frames; /* as for spectrad_stft_prepare; default 1 */

    /* The complex and cross units take only `first_bin` and `bin_count`. Tables are copied. */
    const float *power_gains;   /* fft_size / 2 + 1 factors, finite and not negative */
    double average_frames;      /* the time constant of an exponential mean of power */
    const spectrad_band *bands; /* in place of bins */
    uint32_t band_count;
    spectrad_band_rule band_rule;
    uint32_t first_bin, bin_count; /* the bins kept when there are no bands; default: to the last */
    const float *channel_gains;    /* a further factor on power for each selected channel */
    /* For SPECTRAD_BANDS_WEIGHTED: a factor for each bin of the first band, then of the second, and
     * so on. They are finite and not negative, and at most SPECTRAD_MAX_BAND_WEIGHTS in all. */
    const float *band_weights;
    /* For DBFS and AMPLITUDE, in place of `power_gains` and `bands`; copied. */
    const spectrad_reassignment *reassignment;
} spectrad_stft_params;

typedef struct spectrad_stft_info {
    size_t size;
    const char *transform; /* what computes it, "fused", "vkfft", ... */
    size_t frame_bytes;    /* of one output frame: values[channels][bins], with no padding */
    uint32_t channels;     /* as selected; for SPECTRAD_UNIT_CROSS, their pairs */
    uint32_t bins;         /* or bands; complex pairs count once */
} spectrad_stft_info;

/* One analysis: its plan, and the average and unfinished group that it carries between batches.
 * Creating one plans and checks the transform, which can take seconds unless the context has
 * planned that size before. Destroy it only when no submitted batch uses it. */
typedef struct spectrad_stft spectrad_stft;
SPECTRAD_API spectrad_stft *spectrad_stft_create(spectrad_context *context,
                                                 const spectrad_stft_params *params,
                                                 spectrad_error *error);
SPECTRAD_API void spectrad_stft_destroy(spectrad_stft **stft);
SPECTRAD_API const spectrad_stft_info *spectrad_stft_describe(const spectrad_stft *stft);

/* Any number of frames can be given to any analysis, but it is fastest at the numbers that it was
 * prepared for. Preparing can take seconds, so another thread may call both of these while the
 * analysis is in use. */
SPECTRAD_API bool spectrad_stft_prepare(spectrad_stft *stft, uint64_t frames,
                                        spectrad_error *error);
SPECTRAD_API bool spectrad_stft_is_prepared(const spectrad_stft *stft, uint64_t frames);

/* The output frames that spectrad_stft_run makes of so many samples. */
SPECTRAD_API uint64_t spectrad_stft_output_frames(const spectrad_stft *stft, uint64_t sample_count);

/* The simple way: analyses a whole signal in ordinary memory, in overlapping batches, and waits.
 * Frame k starts at sample k * hop, with no padding; the last group may be short. */
SPECTRAD_API bool spectrad_stft_run(spectrad_stft *stft, const void *samples, uint64_t sample_count,
                                    void *output, size_t output_bytes, spectrad_error *error);

/* ---- Plans for arrays and pictures --------------------------------------------------------- */

/* Arrays are packed, in C order, with a complex value's two parts in turn. A picture is floats, as
 * planes[plane][row][column]; `planes` defaults to 1.
 *
 * Make a plan once and run it often. Making one can take seconds, unless the context has planned
 * that shape before. It fails with SPECTRAD_ERROR_LIMIT if the work cannot be split to fit the
 * device or the budget. Destroy it only when no submitted batch uses it. */
typedef struct spectrad_plan spectrad_plan;

typedef struct spectrad_plan_info {
    size_t size;
    size_t input_bytes, output_bytes;
    size_t operand_bytes;                 /* of a kernel or mask; 0 if it takes none */
    uint32_t output_width, output_height; /* the last two lengths of the output */
    uint32_t first_input_row, input_rows; /* for resampling: which rows the input's planes hold */
} spectrad_plan_info;

SPECTRAD_API void spectrad_plan_destroy(spectrad_plan **plan);
SPECTRAD_API const spectrad_plan_info *spectrad_plan_describe(const spectrad_plan *plan);

/* Runs it from the start of each buffer, and waits. The input is left as it is, and `output` is
 * another buffer. `operand` is NULL if the plan takes none. */
SPECTRAD_API bool spectrad_plan_run(spectrad_plan *plan, spectrad_buffer *input,
                                    spectrad_buffer *operand, spectrad_buffer *output,
                                    spectrad_error *error);

/* As NumPy's fftn, ifftn, rfftn and irfftn. */
typedef enum spectrad_fft_kind {
    SPECTRAD_FFT_FORWARD = 0,
    SPECTRAD_FFT_INVERSE = 1,
    SPECTRAD_FFT_REAL_FORWARD = 2, /* the last length n becomes n / 2 + 1 */
    SPECTRAD_FFT_REAL_INVERSE = 3,
} spectrad_fft_kind;

/* Which direction is divided by the number of points; ORTHO divides both by its root. */
typedef enum spectrad_norm {
    SPECTRAD_NORM_BACKWARD = 0,
    SPECTRAD_NORM_ORTHO = 1,
    SPECTRAD_NORM_FORWARD = 2,
} spectrad_norm;

typedef enum spectrad_precision {
    SPECTRAD_PRECISION_SINGLE = 0,
    SPECTRAD_PRECISION_DOUBLE = 1, /* SPECTRAD_ERROR_UNSUPPORTED on a device without doubles */
} spectrad_precision;

typedef struct spectrad_fft_params {
    size_t size;
    uint64_t batch;      /* arrays, one after another; default 1 */
    uint32_t dimensions; /* 1 to 3; default 1 */
    uint32_t lengths[3]; /* the slowest first; of the real array, where there is one */
    spectrad_fft_kind kind;
    spectrad_norm norm;
    spectrad_precision precision;
    uint32_t flags; /* none yet */
} spectrad_fft_params;

SPECTRAD_API spectrad_plan *spectrad_plan_fft(spectrad_context *context,
                                              const spectrad_fft_params *params,
                                              spectrad_error *error);

/* Coefficients as a picture of `width` by `height`, from 0 to `white`. */
typedef enum spectrad_view {
    /* Of what REAL_FORWARD makes of such a picture; the missing half is mirrored. */
    SPECTRAD_VIEW_MAGNITUDE = 0, /* log(1 + |X|); the largest of all planes is white */
    SPECTRAD_VIEW_PHASE = 1,     /* -pi is 0, and pi is white */
    /* Of real coefficients, such as a DCT's. */
    SPECTRAD_VIEW_REAL_MAGNITUDE = 2,
} spectrad_view;

enum {
    SPECTRAD_VIEW_CENTRED = 1, /* zero frequency at row height / 2 and column width / 2 */
};

typedef struct spectrad_view_params {
    size_t size;
    uint32_t width, height, planes;
    spectrad_view view;
    float white; /* default 255 */
    uint32_t flags;
} spectrad_view_params;

SPECTRAD_API spectrad_plan *spectrad_plan_view(spectrad_context *context,
                                               const spectrad_view_params *params,
                                               spectrad_error *error);

enum {
    SPECTRAD_DCT_INVERSE = 1,
};

/* The orthonormal DCT-II of each plane, or of each block in its place. The input's last row and
 * column are repeated to fill whole blocks, so the output can be larger. */
typedef struct spectrad_dct_params {
    size_t size;
    uint32_t width, height, planes;
    uint32_t block; /* 2 to 64; default: the whole plane */
    uint32_t flags;
    uint32_t reserved; /* 0 */
} spectrad_dct_params;

SPECTRAD_API spectrad_plan *spectrad_plan_dct(spectrad_context *context,
                                              const spectrad_dct_params *params,
                                              spectrad_error *error);

typedef enum spectrad_resample_filter {
    SPECTRAD_RESAMPLE_LANCZOS = 0, /* three lobes */
    SPECTRAD_RESAMPLE_BICUBIC = 1, /* Keys', with a = -1/2 */
    SPECTRAD_RESAMPLE_BILINEAR = 2,
    SPECTRAD_RESAMPLE_BOX = 3,
    SPECTRAD_RESAMPLE_MITCHELL = 4, /* B = C = 1/3 */
    SPECTRAD_RESAMPLE_NEAREST = 5,
} spectrad_resample_filter;

enum {
    SPECTRAD_RESAMPLE_LINEAR_LIGHT = 1, /* colour is sRGB, and is resampled as light */
    SPECTRAD_RESAMPLE_ALPHA = 2, /* the last plane weighs the others, which are 0 where it is */
};

/* A separable, antialiased resize, as Pillow's in its float mode. Nothing is clamped. */
typedef struct spectrad_resample_params {
    size_t size;
    uint32_t width, height, planes;
    uint32_t output_width, output_height;
    spectrad_resample_filter filter;
    float white; /* full scale, for linear light and alpha; default 255 */
    uint32_t flags;
    /* Makes only this strip of the output, from only the rows that it needs, which the plan's info
     * names. So a large picture need never be whole in memory. Default: all rows from the first. */
    uint32_t first_output_row, output_rows;
} spectrad_resample_params;

SPECTRAD_API spectrad_plan *spectrad_plan_resample(spectrad_context *context,
                                                   const spectrad_resample_params *params,
                                                   spectrad_error *error);

typedef enum spectrad_convolve_mode {
    SPECTRAD_CONVOLVE_SAME = 0, /* FULL, cropped from (kernel length - 1) / 2 */
    SPECTRAD_CONVOLVE_FULL = 1,
    SPECTRAD_CONVOLVE_VALID = 2,
} spectrad_convolve_mode;

/* What lies beyond the picture, for SPECTRAD_CONVOLVE_SAME. For FULL it is zero. */
typedef enum spectrad_edge {
    SPECTRAD_EDGE_REFLECT = 0, /* c b a | a b c */
    SPECTRAD_EDGE_ZERO = 1,
    SPECTRAD_EDGE_WRAP = 2,
} spectrad_edge;

/* Convolves each plane with the operand, a kernel of one plane. */
typedef struct spectrad_convolve_params {
    size_t size;
    uint32_t width, height, planes;
    uint32_t kernel_width, kernel_height;
    spectrad_convolve_mode mode;
    spectrad_edge edge;
    uint32_t flags; /* none yet */
} spectrad_convolve_params;

SPECTRAD_API spectrad_plan *spectrad_plan_convolve(spectrad_context *context,
                                                   const spectrad_convolve_params *params,
                                                   spectrad_error *error);

enum {
    SPECTRAD_FILTER_MASK = 1, /* the operand is a plane of further gains, centred */
};

/* Multiplies each plane's spectrum by a gain, and gives the real part of the result. The lowpass
 * gain is 1 / (1 + (f / lowpass)^(2 order)), and the highpass gain is one minus the like. */
typedef struct spectrad_filter_params {
    size_t size;
    uint32_t width, height, planes;
    uint32_t flags;
    double lowpass, highpass; /* in cycles a pixel; default: none */
    double order;             /* default 2 */
} spectrad_filter_params;

SPECTRAD_API spectrad_plan *spectrad_plan_filter(spectrad_context *context,
                                                 const spectrad_filter_params *params,
                                                 spectrad_error *error);

/* ---- Batches: much work in one submission -------------------------------------------------- */

enum {
    SPECTRAD_STFT_RESTART = 1, /* first forget the average and the unfinished group */
    SPECTRAD_STFT_FLUSH = 2,   /* afterwards put out the unfinished group, however short */
};

/* The next frames of one analysis. Offsets and the stride are multiples of the sample's size for
 * the input (of 1 for S24), and of 4 for the output, which is written in whole 4-byte words. */
typedef struct spectrad_stft_work {
    size_t size;
    spectrad_stft *stft;
    spectrad_buffer *input;
    size_t input_offset; /* of the first frame's first sample, in bytes */
    size_t input_stride; /* bytes from one sample of a channel to its next; default: packed */
    spectrad_buffer *output;
    size_t output_offset;
    uint32_t frame_count;
    uint32_t flags;
} spectrad_stft_work;

/* Add work, submit, collect, and use it again. With two or more in flight, upload, compute and
 * download overlap. Batches that share an analysis are submitted in the order they were filled. */
typedef struct spectrad_batch spectrad_batch;
SPECTRAD_API spectrad_batch *spectrad_batch_create(spectrad_context *context,
                                                   spectrad_error *error);
SPECTRAD_API void spectrad_batch_destroy(spectrad_batch **batch); /* waits if it is in flight */

/* Sets `output_frames`, which may be NULL, to the number of frames that this work will write.
 * A failure changes nothing. */
SPECTRAD_API bool spectrad_batch_add_stft(spectrad_batch *batch, const spectrad_stft_work *work,
                                          uint32_t *output_frames, spectrad_error *error);

/* One run of a plan. Offsets are multiples of 4, or of 8 for doubles. */
typedef struct spectrad_plan_work {
    size_t size;
    spectrad_plan *plan;
    spectrad_buffer *input, *operand, *output;
    size_t input_offset, operand_offset, output_offset;
} spectrad_plan_work;

/* Work runs in the order it was added, so it can read what earlier work wrote. */
SPECTRAD_API bool spectrad_batch_add_plan(spectrad_batch *batch, const spectrad_plan_work *work,
                                          spectrad_error *error);

/* A failure empties the batch; the next work of its analyses needs SPECTRAD_STFT_RESTART. */
SPECTRAD_API bool spectrad_batch_submit(spectrad_batch *batch, spectrad_error *error);

#define SPECTRAD_FOREVER UINT64_MAX

/* Waits for the results. Unless it fails with SPECTRAD_ERROR_TIMEOUT, the batch is then empty. */
SPECTRAD_API bool spectrad_batch_collect(spectrad_batch *batch, uint64_t timeout_ns,
                                         spectrad_error *error);

/* How long the batch last collected spent computing, without its transfers; 0 if unknown. */
SPECTRAD_API uint64_t spectrad_batch_compute_ns(const spectrad_batch *batch);

#ifdef __cplusplus
}
#endif

#endif
