// Windows, transforms and converts a frame in one pass, for sizes that are powers of two.
//
// A row's N real samples are M = N / 2 complex points, shared among M / ELEMENTS invocations. They
// go through Stockham stages: small transforms in registers, with an exchange through shared memory
// between stages. In the last stage an invocation takes butterflies in mirrored pairs, so it holds
// both Z[k] and Z[M - k], and the real signal's spectrum needs no further exchange.
//
// A shader that REDUCES may merge a run of frames in its registers, and gather their powers into
// bands in shared memory, so that only the result is written.
//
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
layout(constant_id = 7) const uint SHARED_FLOATS = 1;
// Where shared memory is too small for the points, they pass through it in two turns, one for each
// of their parts. With four turns each part passes in two halves.
layout(constant_id = 8) const uint TURNS = 1;
layout(constant_id = 9) const bool REDUCES = false;
layout(constant_id = 10) const bool MERGES = false;
layout(constant_id = 11) const bool SUMS = false; // runs and bands are sums, and not maxima

const uint POINTS = 1u << POINT_BITS;
const uint ELEMENTS = 1u << FIRST_BITS;
const uint LANES = POINTS / ELEMENTS;                         // invocations for one row
const uint LAST_BITS = POINT_BITS - FIRST_BITS - MIDDLE_BITS; // below FIRST_BITS
const uint LAST_RADIX = 1u << LAST_BITS;
const uint LAST_BUTTERFLIES = POINTS / LAST_RADIX;

#include "runs.glsl"

layout(push_constant) uniform Arguments
{
    uvec2 samples, values;
    uvec2 weights; // halved, for `untangle`
    // exp(-2 pi i k / N) for k below M. Then for each stage, which begins with transforms of DONE
    // points, the twiddle of each leg and position, at M + leg * DONE + position.
    uvec2 roots;
    uvec2 pieces;
    uint first_byte, stride, hop_bytes, plane_bytes;
    uint channels, channels_inverse; // the largest integer below 2^32 / channels
    uint window_size, rows, form;
    uint pairs_are_aligned;
    float edge_gain;
    Runs runs;
    uint piece_count, band_count; // no bands if the first is 0
};

#include "address.glsl"
#include "butterflies.glsl"
#include "compensated.glsl"
#include "complex.glsl"
#include "units.glsl"

uint sample_word(uint index)
{
    return Words(samples).at[index];
}

#include "samples.glsl"

shared vec2 points[SHARED_POINTS]; // with one turn
shared float parts[SHARED_FLOATS]; // with more

uint lane;
uint row_start; // in whichever of the two is used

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

void load_frame(uint frame, uint channel)
{
    uint start = first_byte + frame * hop_bytes + channel * plane_bytes;
    bool has_pairs = !IS_PADDED && (FORMAT == FORMAT_F32 || FORMAT == FORMAT_S16);
    if (!has_pairs || pairs_are_aligned == 0 || !load_pairs(start))
        load_singly(start);
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++) v[reversed(i, FIRST_BITS)] *=
        table_entry(weights, lane, i * LANES);
}

// A point's place in shared memory. The first stage writes ELEMENTS apart, so a slot is skipped
// after every ELEMENTS to avoid bank conflicts. Where an index is a + b, its callers may add the
// slots of a and b, because their low bits never carry.
uint slot(uint index, uint done_bits)
{
    return done_bits == FIRST_BITS ? index + (index >> FIRST_BITS) : index;
}

// The butterfly of an invocation's i-th point, in a stage of radix 2^bits.
uint butterfly_of(uint i, uint bits)
{
    return lane + (i >> bits) * LANES;
}

// In the last stage, butterfly j mirrors LAST_BUTTERFLIES - j. The first and the middle one mirror
// themselves, and make a pair with each other.
uint last_butterfly_of(uint i)
{
    uint pair = i / (2 * LAST_RADIX), butterfly = lane + pair * LANES;
    if (i / LAST_RADIX % 2 == 0)
        return butterfly;
    return pair == 0 && lane == 0 ? LAST_BUTTERFLIES / 2 : LAST_BUTTERFLIES - butterfly;
}

// Writes one turn of the results of the stage of radix 2^bits that has made transforms of
// 2^done_bits points.
void scatter(uint turn, uint done_bits, uint bits)
{
    uint began_bits = done_bits - bits, side = TURNS == 4 ? turn % 2 : 0;
    uint start = row_start - side * slot(POINTS / 2, done_bits);
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        uint butterfly = butterfly_of(i, bits), position = butterfly % (1u << began_bits);
        uint first = ((butterfly - position) << bits) + position;
        uint place = start + slot(first, done_bits) + ((i % (1u << bits)) << began_bits);
        if (TURNS == 1)
            points[place] = v[i];
        else if (TURNS == 2 || first / (POINTS / 2) == side)
            parts[place] = v[i][2 * turn / TURNS];
    }
}

vec2 gathered[ELEMENTS];

// Reads one turn of the inputs of the next stage, whose radix is 2^bits.
void gather(uint turn, uint done_bits, uint bits)
{
    uint side = TURNS == 4 ? turn % 2 : 0;
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        uint butterfly =
            done_bits + bits == POINT_BITS ? last_butterfly_of(i) : butterfly_of(i, bits);
        uint skipped = i % (1u << bits) * (POINTS >> bits);
        uint place =
            row_start + slot(butterfly, done_bits) + slot(skipped - side * POINTS / 2, done_bits);
        if (TURNS == 1)
            gathered[i] = points[place];
        else if (TURNS == 2 || skipped / (POINTS / 2) == side)
            gathered[i][2 * turn / TURNS] = parts[place];
    }
}

// A stage of radix 2^bits, which follows one of radix 2^earlier_bits.
void next_stage(uint done_bits, uint earlier_bits, uint bits)
{
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++)
    {
        if (turn > 0 || done_bits > FIRST_BITS || MERGES) // others may still be reading
            barrier();
        scatter(turn, done_bits, earlier_bits);
        barrier();
        gather(turn, done_bits, bits);
    }
    uint done = 1u << done_bits;
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        uint butterfly =
            done_bits + bits == POINT_BITS ? last_butterfly_of(i) : butterfly_of(i, bits);
        uint leg = i % (1u << bits);
        vec2 point = gathered[i];
        if (leg > 0)
            point =
                complex_product(point, table_entry(roots, butterfly % done, POINTS + leg * done));
        v[i - leg + reversed(leg, bits)] = point;
    }
    transform_registers(bits);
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

void transform_frame(uint frame, uint channel)
{
    load_frame(frame, channel);
    transform_registers(FIRST_BITS);
    if (MIDDLE_BITS > 0)
        next_stage(FIRST_BITS, FIRST_BITS, MIDDLE_BITS);
    next_stage(POINT_BITS - LAST_BITS, MIDDLE_BITS > 0 ? MIDDLE_BITS : FIRST_BITS, LAST_BITS);
    untangle_registers();
}

// The bin of x[i], as the sum of a part that varies and a constant.
uvec2 bin_of(uint i)
{
    uvec2 bin = uvec2(varying_bin(i / 2), constant_bin(i / 2));
    if (i == ELEMENTS)
        return uvec2(lane, POINTS / 2);
    if (i % 2 == 0)
        return bin;
    uint most = i / 2 < LAST_RADIX ? LAST_BUTTERFLIES / 2 : LANES; // keeps both from going negative
    return uvec2(most, POINTS - most) - bin;
}

float power_of(uint i)
{
    return limit_power((i < 2 && lane == 0 ? edge_gain : 1.0) * dot(x[i], x[i]));
}

// Stores one of the `floats` of x[i]'s bin.
void store(uint row, uint i, uint floats, uint part, float value)
{
    uvec2 bin = bin_of(i);
    if (i < ELEMENTS || lane == 0)
        Floats(advanced(values, 4 * floats * (row * (POINTS + 1) + bin.x)))
            .at[floats * bin.y + part] = value;
}

void store_complex(uint row)
{
    [[unroll]] for (uint i = 0; i <= ELEMENTS; i++)
    {
        store(row, i, 2, 0, limit_part(x[i].x));
        store(row, i, 2, 1, limit_part(x[i].y));
    }
}

// Those of the bins that x holds, merged over the run.
float powers[ELEMENTS + 1];

void store_real(uint row, uint as_form)
{
    [[unroll]] for (uint i = 0; i <= ELEMENTS; i++)
        store(row, i, 1, 0, from_power(REDUCES ? powers[i] : power_of(i), as_form));
}

void merge_run(uint run, uint channel)
{
    uvec2 frames = frames_of_run(runs, run);
    // All rows of a workgroup must reach the barriers equally often.
    uint count =
        gl_WorkGroupSize.x == LANES ? frames.y - frames.x : min(runs.run_frames, runs.frames);
    [[unroll]] for (uint i = 0; i <= ELEMENTS; i++) powers[i] = 0.0;
    [[dont_unroll]] for (uint frame = frames.x; frame < frames.x + count; frame++)
    {
        transform_frame(min(frame, frames.y - 1), channel);
        if (SUMS) {
            float share = frame < frames.y ? 1.0 / float(runs.run_frames) : 0.0;
            [[unroll]] for (uint i = 0; i <= ELEMENTS; i++) powers[i] += share * power_of(i);
        } else {
            [[unroll]] for (uint i = 0; i <= ELEMENTS; i++) powers[i] = max(powers[i], power_of(i));
        }
    }
}

uvec4 table_vector(uint index)
{
    return Vectors(pieces).at[index];
}

uint table_word(uint index)
{
    return Words(pieces).at[index];
}

vec2 shared_pair(uint index)
{
    if (TURNS == 1)
        return points[row_start + index];
    return vec2(parts[row_start + 2 * index], parts[row_start + 2 * index + 1]);
}

float shared_float(uint index)
{
    return TURNS == 1 ? points[row_start + index / 2][index % 2] : parts[row_start + index];
}

void set_shared_float(uint index, uint even_offset, float value)
{
    if (TURNS == 1)
        points[row_start + index / 2 + even_offset / 2][index % 2] = value;
    else
        parts[row_start + index + even_offset] = value;
}

void set_shared_float(uint index, float value)
{
    set_shared_float(index, 0, value);
}

#include "pieces.glsl"

void store_bands(uint row, uint channel)
{
    barrier();
    [[unroll]] for (uint i = 0; i <= ELEMENTS; i++)
    {
        uvec2 bin = bin_of(i);
        if (i < ELEMENTS || lane == 0)
            set_shared_float(bin.x + bin.y % 2, bin.y - bin.y % 2, powers[i]);
    }
    if (lane == 0)
        set_shared_float(POINTS + 1, 0.0);
    barrier();
    PieceCounts counts = PieceCounts(piece_count, band_count);
    weigh_pieces(counts, POINTS + 2, lane, LANES);
    barrier();
    for (uint band = lane; band < band_count && row < rows; band += LANES)
        Floats(advanced(values, 4 * (row * band_count + band))).at[0] =
            from_power(band_power(counts, POINTS + 2, channel, band), form);
}

void main()
{
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    uint group_rows = gl_WorkGroupSize.x / LANES;
    uint own_row = group_rows == 1 ? 0 : gl_LocalInvocationID.x / LANES;
    uint row = group * group_rows + own_row;
    lane = gl_LocalInvocationID.x % LANES;
    row_start = own_row * ((TURNS == 1 ? SHARED_POINTS : SHARED_FLOATS) / group_rows);

    uint computed = min(row, rows - 1); // spare invocations must still reach the barriers
    // A division would take a fortieth of this shader's time. The product may be one too small.
    uint run, fraction;
    umulExtended(computed, channels_inverse, run, fraction);
    run += uint(computed - run * channels >= channels);
    uint channel = computed - run * channels;
    if (MERGES) {
        merge_run(run, channel);
    } else {
        transform_frame(run, channel);
        [[unroll]] for (uint i = 0; i <= ELEMENTS; i++) powers[i] = power_of(i);
    }

    if (REDUCES && piece_count > 0)
        store_bands(row, channel);
    else if (row >= rows)
        return;
    else if (form == FORM_DECIBELS)
        store_real(row, FORM_DECIBELS);
    else if (REDUCES || form != FORM_COMPLEX)
        store_real(row, form);
    else
        store_complex(row);
}
