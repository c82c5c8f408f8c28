/* What is looked for is rare. So whole blocks are tested in vectors, and only a block that holds a
 * suspect is searched for it. This file is compiled once for each instruction set. */
#include "audio/screening.h"

#include "analysis/sample_loops.h"

#include <stdatomic.h>

#if defined(__AVX2__)
#include <immintrin.h>
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

enum { BLOCK_VALUES = 256 };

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
#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
static const int8_t limits_24[] = {FOUR_TIMES(FOUR_TIMES(INT8_MAX, INT8_MAX, INT8_MAX - 2))};

/* Sets every bit of the suspects in the vector `at` bytes into a block. Subtracting the margin
 * wraps an integer's lowest values around to its highest, so one comparison finds both ends. A
 * float's bits are ordered as its magnitude is, with infinity and NaN on top. */
SPECIALISED masks mark_suspects(const uint8_t *block, size_t at, spectrad_sample_format format)
{
    u8s vector = *(const u8s *)(block + at);
    if (format == SPECTRAD_SAMPLE_S16)
        return (masks)((s16s)((u16s)vector - margin_16) > (int16_t)(INT16_MAX - 2 * margin_16));
    if (format == SPECTRAD_SAMPLE_S24)
        return (masks)((s8s)(vector - 1) > *(const s8s *)(limits_24 + at % 3));
    if (format == SPECTRAD_SAMPLE_S32)
        return (masks)((s32s)((u32s)vector - margin_32) > (int32_t)(INT32_MAX - 2 * margin_32));
    const s32s level = (s32s)((f32s){0} + (float)CLIPPING_LEVEL);
    return (masks)(((s32s)vector & INT32_MAX) > level - 1);
}

/* One bit for each byte. */
static inline uint32_t marked_bytes(masks marks)
{
#if defined(__AVX2__)
    return (uint32_t)_mm256_movemask_epi8((__m256i)marks);
#else
    /* The product gathers the lowest bits of a word's bytes in its highest byte. */
    masks bits = (marks & 0x0101010101010101) * 0x0102040810204080 >> 56;
    return (uint32_t)(bits[0] | bits[1] << 8);
#endif
}

struct screening {
    uint8_t *values;
    uint32_t channels;
    _Atomic uint64_t *clipped;
    uint64_t invalid;
};

SPECIALISED void screen_value(struct screening *screening, size_t index,
                              spectrad_sample_format format)
{
    uint8_t *value = screening->values + index * sample_value_bytes(format);
    if (format == SPECTRAD_SAMPLE_F32 && !isfinite(*(float *)value)) {
        *(float *)value = 0;
        screening->invalid++;
    } else if (fabs(sample_value(value, format)) >= CLIPPING_LEVEL) {
        /* Only this thread writes, so the count needs no locked instruction. */
        _Atomic uint64_t *count = &screening->clipped[index % screening->channels];
        atomic_store_explicit(count, *count + 1, memory_order_relaxed);
    }
}

SPECIALISED void screen_block(struct screening *screening, size_t first,
                              spectrad_sample_format format)
{
    size_t bytes = sample_value_bytes(format);
    const uint8_t *block = screening->values + first * bytes;
    masks any = {0};
#pragma GCC unroll 64
    for (size_t at = 0; at < BLOCK_VALUES * bytes; at += VECTOR_BYTES)
        any |= mark_suspects(block, at, format);
    if (!marked_bytes(any))
        return;
    uint32_t one_a_value = bytes == 2 ? 0x55555555 : bytes == 4 ? 0x11111111 : UINT32_MAX;
    for (size_t at = 0; at < BLOCK_VALUES * bytes; at += VECTOR_BYTES) {
        uint32_t marks = marked_bytes(mark_suspects(block, at, format)) & one_a_value;
        for (; marks; marks &= marks - 1)
            screen_value(screening, first + (at + (size_t)__builtin_ctz(marks)) / bytes, format);
    }
}

SPECIALISED void screen_as(struct screening *screening, size_t count, spectrad_sample_format format)
{
    size_t index = 0;
    for (; index + BLOCK_VALUES <= count; index += BLOCK_VALUES)
        screen_block(screening, index, format);
    for (; index < count; index++)
        screen_value(screening, index, format);
}

uint64_t SCREENING_KERNEL(const struct signal_format *format, uint8_t *samples,
                          uint64_t sample_count, _Atomic uint64_t *clipped)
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
