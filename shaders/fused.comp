// Windows, transforms and converts a frame in one pass, for sizes that are powers of two.
//
// A row's N real samples are M = N / 2 complex points, shared among M / ELEMENTS invocations. They
// go through Stockham stages: small transforms in registers, with an exchange through shared memory
// between stages. In the last stage an invocation takes butterflies in mirrored pairs, so it holds
// both Z[k] and Z[M - k], and the real signal's spectrum needs no further exchange.
// Rows never share a transform, and nothing depends on the size of a subgroup.

#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x_id = 1) in;
layout(constant_id = 2) const uint POINT_BITS = 10;
// The stages' radices, as powers of two. The middle one may be 0, for none.
layout(constant_id = 3) const uint FIRST_BITS = 4;
layout(constant_id = 4) const uint MIDDLE_BITS = 3;
layout(constant_id = 5) const bool IS_PADDED = false; // the window is shorter than the transform
layout(constant_id = 6) const uint SHARED_POINTS = 1;

const uint POINTS = 1u << POINT_BITS;
const uint ELEMENTS = 1u << FIRST_BITS;
const uint LANES = POINTS / ELEMENTS;                         // invocations for one row
const uint LAST_BITS = POINT_BITS - FIRST_BITS - MIDDLE_BITS; // below FIRST_BITS
const uint LAST_RADIX = 1u << LAST_BITS;
const uint LAST_BUTTERFLIES = POINTS / LAST_RADIX;

layout(push_constant) uniform Arguments
{
    uvec2 samples, values;
    uvec2 weights; // halved, for `untangle`
    // exp(-2 pi i k / N) for k below M. Then for each stage, which begins with transforms of DONE
    // points, the twiddle of each leg and position, at M + leg * DONE + position.
    uvec2 roots;
    uint first_byte, stride, hop_bytes, plane_bytes;
    uint channels, window_size, rows, form;
    uint pairs_are_aligned;
    float edge_gain;
};

#include "address.glsl"
#include "butterflies.glsl"
#include "complex.glsl"
#include "units.glsl"

uint sample_word(uint index)
{
    return Words(samples).at[index];
}

#include "samples.glsl"

shared vec2 exchange[SHARED_POINTS];

uint lane, row_start;

vec2 table_entry(uvec2 table, uint varying_index, uint constant_index)
{
    return Pairs(advanced(table, 8 * varying_index)).at[constant_index];
}

// Loads two samples at a time. Returns false if any is not finite, which shows in their sum.
bool load_pairs(uint start)
{
    uvec2 first = advanced(samples, start + lane * 2 * SAMPLE_BYTES);
    vec2 sum = vec2(0.0);
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        vec2 pair;
        if (FORMAT == FORMAT_F32) {
            pair = Pairs(first).at[i * LANES];
            sum += pair;
        } else {
            uint word = Words(first).at[i * LANES];
            pair = vec2(int(word << 16), int(word & 0xFFFF0000u)) * (1.0 / 2147483648.0);
        }
        v[reversed(i, FIRST_BITS)] = pair;
    }
    return is_finite(floatBitsToUint(sum.x + sum.y));
}

void load_singly(uint start)
{
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        uvec2 n = 2 * (lane + i * LANES) + uvec2(0, 1);
        if (IS_PADDED)
            n = min(n, window_size - 1); // any sample will do, as its weight is 0
        v[reversed(i, FIRST_BITS)] =
            vec2(load_sample(start + n.x * stride), load_sample(start + n.y * stride));
    }
}

void load_row(uint row)
{
    uint frame = channels == 1 ? row : row / channels;
    uint start = first_byte + frame * hop_bytes + (row - frame * channels) * plane_bytes;
    bool has_pairs = !IS_PADDED && (FORMAT == FORMAT_F32 || FORMAT == FORMAT_S16);
    if (!has_pairs || pairs_are_aligned == 0 || !load_pairs(start))
        load_singly(start);
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++) v[reversed(i, FIRST_BITS)] *=
        table_entry(weights, lane, i * LANES);
}

// A point's place in `exchange`. The first stage writes ELEMENTS apart, so a slot is skipped after
// every ELEMENTS to avoid bank conflicts. Where an index is a + b, its callers may add the slots
// of a and b, because their low bits never carry.
uint slot(uint index, uint done_bits)
{
    return done_bits == FIRST_BITS ? index + (index >> FIRST_BITS) : index;
}

// Writes the results of a stage that began with transforms of 2^done_bits points.
void scatter(uint done_bits, uint bits)
{
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        uint butterfly = lane + (i >> bits) * LANES;
        uint position = butterfly % (1u << done_bits);
        uint first = ((butterfly - position) << bits) + position;
        exchange[row_start + slot(first, done_bits + bits) + ((i % (1u << bits)) << done_bits)] =
            v[i];
    }
    barrier();
}

// One input of one butterfly, twiddled.
vec2 gather(uint butterfly, uint leg, uint done_bits, uint bits)
{
    uint done = 1u << done_bits;
    vec2 point =
        exchange[row_start + slot(butterfly, done_bits) + slot(leg * (POINTS >> bits), done_bits)];
    if (leg == 0)
        return point;
    return complex_product(point, table_entry(roots, butterfly % done, POINTS + leg * done));
}

void middle_stage(uint done_bits, uint bits)
{
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        uint leg = i % (1u << bits);
        v[i - leg + reversed(leg, bits)] = gather(lane + (i >> bits) * LANES, leg, done_bits, bits);
    }
    transform_registers(bits);
    barrier();
    scatter(done_bits, bits);
}

// Butterfly j mirrors LAST_BUTTERFLIES - j. The first and the middle one mirror themselves, and
// make a pair with each other.
void last_stage()
{
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        uint leg = i % LAST_RADIX, pair = i / (2 * LAST_RADIX);
        uint butterfly = lane + pair * LANES;
        if (i / LAST_RADIX % 2 == 1)
            butterfly =
                pair == 0 && lane == 0 ? LAST_BUTTERFLIES / 2 : LAST_BUTTERFLIES - butterfly;
        v[i - leg + reversed(leg, LAST_BITS)] =
            gather(butterfly, leg, POINT_BITS - LAST_BITS, LAST_BITS);
    }
    transform_registers(LAST_BITS);
}

// An invocation holds pairs of bins k and M - k. For its i-th pair, k is varying_bin(i) +
// constant_bin(i). The first takes only two values and the second is known to the compiler, so few
// addresses are computed.
uint varying_bin(uint i)
{
    return i >= LAST_RADIX / 2 && i < LAST_RADIX && lane == 0 ? LAST_BUTTERFLIES / 2 : lane;
}

uint constant_bin(uint i)
{
    return i / LAST_RADIX * LANES + i % LAST_RADIX * LAST_BUTTERFLIES;
}

// x[2 i] is the i-th bin k, and x[2 i + 1] its mirror. The last is bin M / 2, in lane 0 only.
vec2 x[ELEMENTS + 1];

void untangle_registers()
{
    [[unroll]] for (uint i = 0; i < ELEMENTS / 2; i++)
    {
        uint leg = i % LAST_RADIX, first = 2 * (i - leg);
        vec2 low = v[first + leg], high = v[first + 2 * LAST_RADIX - 1 - leg];
        if (first == 0 && leg < LAST_RADIX / 2)
            high = lane == 0 ? v[(LAST_RADIX - leg) % LAST_RADIX] : high;
        else if (first == 0)
            low = lane == 0 ? v[LAST_RADIX + leg] : low;
        untangle(low, high, table_entry(roots, varying_bin(i), constant_bin(i)));
        x[2 * i] = low;
        x[2 * i + 1] = high;
    }
    x[ELEMENTS] = vec2(2.0, -2.0) * v[LAST_RADIX / 2];
}

// Stores one of the `parts` floats of x[i]'s bin.
void store(uint row, uint i, uint parts, uint part, float value)
{
    uint moving = varying_bin(i / 2), steady = constant_bin(i / 2);
    if (i == ELEMENTS) {
        steady = POINTS / 2;
    } else if (i % 2 == 1) {
        uint most =
            i / 2 < LAST_RADIX ? LAST_BUTTERFLIES / 2 : LANES; // keeps both from going negative
        moving = most - moving;
        steady = POINTS - most - steady;
    }
    if (i < ELEMENTS || lane == 0)
        Floats(advanced(values, 4 * parts * (row * (POINTS + 1) + moving)))
            .at[parts * steady + part] = value;
}

void store_complex(uint row)
{
    [[unroll]] for (uint i = 0; i <= ELEMENTS; i++)
    {
        store(row, i, 2, 0, limit_part(x[i].x));
        store(row, i, 2, 1, limit_part(x[i].y));
    }
}

void store_real(uint row, uint as_form)
{
    [[unroll]] for (uint i = 0; i <= ELEMENTS; i++)
    {
        float gain = i < 2 && lane == 0 ? edge_gain : 1.0;
        store(row, i, 1, 0, from_power(limit_power(gain * dot(x[i], x[i])), as_form));
    }
}

void main()
{
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    uint row = group * (gl_WorkGroupSize.x / LANES) + gl_LocalInvocationID.x / LANES;
    lane = gl_LocalInvocationID.x % LANES;
    row_start = gl_LocalInvocationID.x / LANES * (POINTS + LANES);

    load_row(min(row, rows - 1)); // spare invocations must still reach the barriers
    transform_registers(FIRST_BITS);
    scatter(0, FIRST_BITS);
    if (MIDDLE_BITS > 0)
        middle_stage(FIRST_BITS, MIDDLE_BITS);
    last_stage();
    untangle_registers();

    if (row >= rows)
        return;
    if (form == FORM_DECIBELS)
        store_real(row, FORM_DECIBELS);
    else if (form != FORM_COMPLEX)
        store_real(row, form);
    else
        store_complex(row);
}
