/* What is looked for is rare. So whole blocks are tested in vectors, then the runs of a block that
 * holds a suspect, and only such a run's values one by one. */
#include "audio/screening.h"

#include "analysis/sample_loops.h"

#include <stdatomic.h>

enum { VECTOR_BYTES = 16, RUN_VALUES = 16, BLOCK_VALUES = 256 };

#define VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias))
typedef uint8_t u8s VECTOR;
typedef int8_t s8s VECTOR;
typedef uint16_t u16s VECTOR;
typedef int16_t s16s VECTOR;
typedef uint32_t u32s VECTOR;
typedef int32_t s32s VECTOR;
typedef float f32s VECTOR;
typedef uint64_t masks VECTOR;

/* Suspects lie within so many steps of either end of their integer's range. */
static const uint16_t margin_16 = (uint16_t)((1 - CLIPPING_LEVEL) * 0x1p15) + 1;
static const uint32_t margin_32 = (uint32_t)((1 - CLIPPING_LEVEL) * 0x1p31) + 1;

/* Of 24 bits only the highest byte is tested. No byte exceeds the limit that the others get. */
#define LIMITS_24 INT8_MAX, INT8_MAX, INT8_MAX - 2
#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
static const int8_t limits_24[3 * VECTOR_BYTES] = {FOUR_TIMES(FOUR_TIMES(LIMITS_24))};

/* Subtracting the margin wraps an integer's lowest values around to its highest, so one comparison
 * finds both ends. A float's bits are ordered as its magnitude is, with infinity and NaN on top. */
SPECIALISED masks mark_suspects(const uint8_t *values, size_t at, spectrad_sample_format format)
{
    const s32s level = (s32s)(f32s){FOUR_TIMES((float)CLIPPING_LEVEL)};
    u8s vector = *(const u8s *)(values + at);
    if (format == SPECTRAD_SAMPLE_S16)
        return (masks)((s16s)((u16s)vector - margin_16) > (int16_t)(INT16_MAX - 2 * margin_16));
    if (format == SPECTRAD_SAMPLE_S24)
        return (masks)((s8s)(vector - 1) > *(const s8s *)(limits_24 + at % sizeof limits_24));
    if (format == SPECTRAD_SAMPLE_S32)
        return (masks)((s32s)((u32s)vector - margin_32) > (int32_t)(INT32_MAX - 2 * margin_32));
    return (masks)(((s32s)vector & INT32_MAX) > level - 1);
}

/* `count` is a multiple of RUN_VALUES. */
SPECIALISED bool has_suspect(const uint8_t *values, size_t count, spectrad_sample_format format)
{
    masks suspects = {0};
#pragma GCC unroll 64
    for (size_t at = 0; at < count * sample_value_bytes(format); at += VECTOR_BYTES)
        suspects |= mark_suspects(values, at, format);
    return suspects[0] | suspects[1];
}

struct screening {
    uint8_t *values;
    uint32_t channels;
    _Atomic uint64_t *clipped;
    uint64_t invalid;
};

SPECIALISED void screen_each(struct screening *screening, size_t first, size_t end,
                             spectrad_sample_format format)
{
    for (size_t i = first; i < end; i++) {
        uint8_t *value = screening->values + i * sample_value_bytes(format);
        if (format == SPECTRAD_SAMPLE_F32 && !isfinite(*(float *)value)) {
            *(float *)value = 0;
            screening->invalid++;
        } else if (fabs(sample_value(value, format)) >= CLIPPING_LEVEL) {
            /* Only this thread writes, so the count needs no locked instruction. */
            _Atomic uint64_t *count = &screening->clipped[i % screening->channels];
            atomic_store_explicit(count, *count + 1, memory_order_relaxed);
        }
    }
}

SPECIALISED void screen_as(struct screening *screening, size_t count, spectrad_sample_format format)
{
    size_t block = 0, bytes = sample_value_bytes(format);
    for (; block + BLOCK_VALUES <= count; block += BLOCK_VALUES) {
        if (!has_suspect(screening->values + block * bytes, BLOCK_VALUES, format))
            continue;
        for (size_t run = block; run < block + BLOCK_VALUES; run += RUN_VALUES)
            if (has_suspect(screening->values + run * bytes, RUN_VALUES, format))
                screen_each(screening, run, run + RUN_VALUES, format);
    }
    screen_each(screening, block, count, format);
}

uint64_t screen_samples(const struct signal_format *format, uint8_t *samples, uint64_t sample_count,
                        _Atomic uint64_t *clipped)
{
    struct screening screening = {.channels = format->channels, .clipped = clipped};
    screening.values = samples;
    size_t count = sample_count * format->channels;
    if (format->sample_format == SPECTRAD_SAMPLE_S16)
        screen_as(&screening, count, SPECTRAD_SAMPLE_S16);
    else if (format->sample_format == SPECTRAD_SAMPLE_S24)
        screen_as(&screening, count, SPECTRAD_SAMPLE_S24);
    else if (format->sample_format == SPECTRAD_SAMPLE_S32)
        screen_as(&screening, count, SPECTRAD_SAMPLE_S32);
    else
        screen_as(&screening, count, SPECTRAD_SAMPLE_F32);
    return screening.invalid;
}
