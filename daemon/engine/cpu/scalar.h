/* Functions of one float, without branches or calls, so that a loop over them is vectorised. Each
 * is right to a few units in the last place. */
#pragma once

#include "base/macros.h"

#include <math.h>
#include <string.h>

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* For a positive number: its exponent, and a series in (m - 1) / (m + 1) for the rest. */
static inline float log2_of(float value)
{
    int32_t exponent = (int32_t)(bits_of(value) - bits_of((float)M_SQRT1_2)) >> 23;
    float m = float_of(bits_of(value) - ((uint32_t)exponent << 23));
    float t = (m - 1) / (m + 1), s = t * t;
    float series = 1 + s * (1.0F / 3 + s * (1.0F / 5 + s * (1.0F / 7 + s * (1.0F / 9))));
    return (float)exponent + (float)(2 * M_LOG2E) * t * series;
}

/* Held between 2^-120 and 2^120. */
static inline float exp2_of(float power)
{
    power = power > -120 ? power : -120;
    power = power < 120 ? power : 120;
    int32_t biased = (int32_t)(power + 127.5F);
    float x = (power - (float)(biased - 127)) * (float)M_LN2;
    float tail = 1.0F / 24 + x * (1.0F / 120 + x * (1.0F / 720 + x * (1.0F / 5040)));
    return (1 + x * (1 + x * (0.5F + x * (1.0F / 6 + x * tail)))) *
           float_of((uint32_t)biased << 23);
}

/* atan2(y, x) in turns, for a `y` above 0. */
static inline float turns_of(float y, float x)
{
    float ratio = MIN(y, fabsf(x)) / MAX(y, fabsf(x));
    bool is_far = ratio > (float)(M_SQRT2 - 1);
    float t = is_far ? (ratio - 1) / (ratio + 1) : ratio, s = t * t;
    float tail = 1.0F / 9 - s * (1.0F / 11 - s * (1.0F / 13 - s * (1.0F / 15)));
    float series = 1 - s * (1.0F / 3 - s * (1.0F / 5 - s * (1.0F / 7 - s * tail)));
    float turns = (is_far ? 0.125F : 0) + (float)(M_1_PI / 2) * t * series;
    turns = y > fabsf(x) ? 0.25F - turns : turns;
    return x < 0 ? 0.5F - turns : turns;
}
