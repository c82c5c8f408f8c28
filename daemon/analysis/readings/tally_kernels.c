#include "analysis/readings/tally_kernels.h"

#include "analysis/meter/vectors.h"
#include "analysis/sample_loops.h"

/* These have as many lanes as `doubles`. */
typedef int32_t words __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint32_t unsigned_words __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef float floats __attribute__((vector_size(VECTOR_BYTES / 2)));

typedef uint32_t pairs __attribute__((vector_size(VECTOR_BYTES / 4))); /* of 16-bit samples */

/* Left to itself, GCC converts wide vectors in several parts. */
static inline doubles to_doubles(words word, spectrad_sample_format format)
{
    const int32_t exponent = 0x7f800000; /* all set in a NaN or an infinity */
    floats finite = (floats)(word & ((word & exponent) != exponent));
#if defined(__AVX512F__)
    return format == SPECTRAD_SAMPLE_F32 ? _mm512_cvtps_pd(finite)
                                         : _mm512_cvtepi32_pd((__m256i)word);
#elif defined(__AVX2__)
    return format == SPECTRAD_SAMPLE_F32 ? _mm256_cvtps_pd(finite)
                                         : _mm256_cvtepi32_pd((__m128i)word);
#else
    return format == SPECTRAD_SAMPLE_F32 ? __builtin_convertvector(finite, doubles)
                                         : __builtin_convertvector(word, doubles);
#endif
}

/* Each lane's sample, scaled as a 32-bit word is. It is quickest to load four `bytes` whatever the
 * format, but that reaches into the next sample, which the last has not. */
SPECIALISED doubles load_values(spectrad_sample_format format, const struct lane_inputs *inputs,
                                size_t offset, size_t bytes)
{
    unsigned_words word = {0};
    UNROLLED
    for (size_t lane = 0; lane < DOUBLE_LANES; lane++) {
        uint32_t loaded = 0;
        memcpy(&loaded, inputs->first[lane] + offset, bytes);
        word[lane] = loaded;
    }
    return to_doubles((words)(word << 8 * (sizeof(uint32_t) - sample_value_bytes(format))), format);
}

SPECIALISED void store_value(double *value, doubles converted, double scale, bool adds)
{
    DOUBLES_AT(value) = adds ? DOUBLES_AT(value) + scale * converted : scale * converted;
}

SPECIALISED void convert_as(spectrad_sample_format format, struct lane_inputs inputs, size_t count,
                            double share, bool adds, double *values)
{
    double scale = format == SPECTRAD_SAMPLE_F32 ? share : share * 0x1p-31;
    size_t last = (count - 1) * inputs.stride;
    for (size_t offset = 0; offset < last; offset += inputs.stride, values += DOUBLE_LANES)
        store_value(values, load_values(format, &inputs, offset, sizeof(uint32_t)), scale, adds);
    store_value(values, load_values(format, &inputs, last, sample_value_bytes(format)), scale,
                adds);
}

/* Whether every second lane has the channel after its neighbour's, as in stereo. */
static bool lie_in_pairs(const struct lane_inputs *inputs)
{
    bool are_pairs = true;
    for (size_t lane = 0; lane < DOUBLE_LANES; lane += 2)
        are_pairs &= inputs->first[lane + 1] == inputs->first[lane] + sizeof(int16_t);
    return are_pairs;
}

static inline words widen(pairs loaded)
{
#if defined(__AVX512F__)
    return (words)_mm256_cvtepi16_epi32((__m128i)loaded);
#elif defined(__AVX2__)
    return (words)_mm_cvtepi16_epi32(_mm_cvtsi64_si128((int64_t)loaded));
#else
    return (words){(int16_t)loaded[0], (int16_t)(loaded[0] >> 16)};
#endif
}

/* The commonest sound, 16-bit stereo, needs only half as many loads. */
static void convert_pairs(struct lane_inputs inputs, size_t count, double share, double *values)
{
    for (size_t i = 0; i < count; i++, values += DOUBLE_LANES) {
        pairs loaded = {0};
        UNROLLED
        for (size_t pair = 0; pair < DOUBLE_LANES / 2; pair++) {
            uint32_t both;
            memcpy(&both, inputs.first[2 * pair] + i * inputs.stride, sizeof both);
            loaded[pair] = both;
        }
        DOUBLES_AT(values) = share * 0x1p-15 * to_doubles(widen(loaded), SPECTRAD_SAMPLE_S16);
    }
}

static void convert(const struct lane_inputs *inputs, size_t count, double share, bool adds,
                    double *values)
{
    if (inputs->format == SPECTRAD_SAMPLE_S16 && !adds && lie_in_pairs(inputs))
        convert_pairs(*inputs, count, share, values);
    else if (inputs->format == SPECTRAD_SAMPLE_S16)
        convert_as(SPECTRAD_SAMPLE_S16, *inputs, count, share, adds, values);
    else if (inputs->format == SPECTRAD_SAMPLE_S24)
        convert_as(SPECTRAD_SAMPLE_S24, *inputs, count, share, adds, values);
    else if (inputs->format == SPECTRAD_SAMPLE_S32)
        convert_as(SPECTRAD_SAMPLE_S32, *inputs, count, share, adds, values);
    else
        convert_as(SPECTRAD_SAMPLE_F32, *inputs, count, share, adds, values);
}

static void sum_values(double *values, size_t count, const double *baselines,
                       struct lane_sums *sums)
{
    doubles baseline = DOUBLES_AT(baselines), sum = {0}, squares = {0}, peak = {0};
    for (size_t at = 0; at < count * DOUBLE_LANES; at += DOUBLE_LANES) {
        doubles value = DOUBLES_AT(values + at);
        peak = larger((doubles)((masks)value & INT64_MAX), peak);
        DOUBLES_AT(values + at) = value -= baseline;
        sum += value;
        squares += value * value;
    }
    DOUBLES_AT(sums->sum) = sum;
    DOUBLES_AT(sums->squares) = squares;
    DOUBLES_AT(sums->peak) = peak;
}

static void run_sections(const struct weighting_filter *filter, struct lane_filters *filters,
                         const double *values, size_t count)
{
    double *output = filters->line + (size_t)FIR_KEPT * DOUBLE_LANES;
    doubles last[WEIGHTING_MAX_POLES + 1];
    UNROLLED
    for (int s = 0; s <= WEIGHTING_MAX_POLES; s++)
        last[s] = DOUBLES_AT(filters->last[s]);
    for (size_t at = 0; at < count * DOUBLE_LANES; at += DOUBLE_LANES) {
        step_sections(filter, last, DOUBLES_AT(values + at));
        DOUBLES_AT(output + at) = last[WEIGHTING_MAX_POLES];
    }
    UNROLLED
    for (int s = 0; s <= WEIGHTING_MAX_POLES; s++)
        DOUBLES_AT(filters->last[s]) = last[s];
}

static void run_fir(const double *taps, const double *middle, double *values, size_t count,
                    struct lane_sums *sums)
{
    doubles sum = {0}, squares = {0};
    for (size_t at = 0; at < count * DOUBLE_LANES; at += DOUBLE_LANES) {
        doubles value = DOUBLES_AT(values + at) = apply_taps(taps, middle + at, DOUBLE_LANES);
        sum += value;
        squares += value * value;
    }
    DOUBLES_AT(sums->sum) = sum;
    DOUBLES_AT(sums->squares) = squares;
}

static void weight(const struct weighting_filter *filter, struct lane_filters *filters,
                   double *values, size_t count, struct lane_sums *sums)
{
    const struct weighting_filter copy = *filter; /* no store can change it, so it is loaded once */
    run_sections(&copy, filters, values, count);
    if (sums)
        run_fir(copy.taps, filters->line + (size_t)FIR_DELAY * DOUBLE_LANES, values, count, sums);
    memmove(filters->line, filters->line + count * DOUBLE_LANES, FIR_KEPT * sizeof(doubles));
}

const struct tally_kernels TALLY_KERNELS = {DOUBLE_LANES, convert, sum_values, weight};
