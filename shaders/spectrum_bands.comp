// Turns the rows that VkFFT has transformed into bands. The powers of a few whole rows stay in the
// workgroup's shared memory, so that only the bands are written.

#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "compensated.glsl"
#include "complex.glsl"
#include "grid.glsl"
#include "units.glsl"

#include "spectra.glsl"

layout(constant_id = 2) const uint COLUMNS = 1; // that an invocation loads at once
layout(constant_id = 3) const uint SHARED_FLOATS = 1;
layout(constant_id = 4) const bool SUMS = true;

// Two views of the pieces' table.
layout(binding = 3) readonly buffer TableVectors
{
    uvec4 table_vectors[];
};
layout(binding = 3) readonly buffer TableWords
{
    uint table_words[];
};

shared float floats[SHARED_FLOATS];

uint row_start;

uvec4 table_vector(uint index)
{
    return table_vectors[index];
}

uint table_word(uint index)
{
    return table_words[index];
}

float shared_float(uint index)
{
    return floats[row_start + index];
}

vec2 shared_pair(uint index)
{
    return vec2(shared_float(2 * index), shared_float(2 * index + 1));
}

void set_shared_float(uint index, float value)
{
    floats[row_start + index] = value;
}

#include "pieces.glsl"

void share_powers(uint row, uint lane, uint lanes)
{
    for (uint first = lane; first < columns; first += COLUMNS * lanes) {
        Column bins[COLUMNS];
        [[unroll]] for (uint i = 0; i < COLUMNS; i++) bins[i] =
            load_column(row, min(first + i * lanes, columns - 1));
        [[unroll]] for (uint i = 0; i < COLUMNS; i++)
        {
            uint column = first + i * lanes;
            if (column < columns)
                set_shared_float(column, power_of(bins[i].low, column));
            if (column < columns && has_mirror(column))
                set_shared_float(mirror_of(column), power_of(bins[i].high, column));
        }
    }
}

void main()
{
    uint lanes = 1u << lane_bits, group_rows = GROUP_SIZE >> lane_bits;
    uint group_row = (backward_index() - gl_LocalInvocationID.x) >> lane_bits;
    uint bins = fft_size / 2 + 1, totals = bins + bins % 2;

    // Neighbouring invocations load neighbouring points. Spare ones must reach the barriers.
    uint own_row = gl_LocalInvocationID.x >> lane_bits, lane = gl_LocalInvocationID.x & (lanes - 1);
    row_start = own_row * row_floats;
    share_powers(min(group_row + own_row, rows - 1), lane, lanes);
    if (lane == 0 && totals > bins)
        set_shared_float(bins, 0.0);
    barrier();

    // Now neighbours take the same piece or band of different rows, and so share the table's reads.
    own_row = gl_LocalInvocationID.x & (group_rows - 1);
    lane = gl_LocalInvocationID.x * lanes / GROUP_SIZE;
    row_start = own_row * row_floats;
    PieceCounts counts = PieceCounts(piece_count, band_count);
    weigh_pieces(counts, totals, lane, lanes);
    barrier();

    uint row = group_row + own_row, channel = channels == 1 ? 0 : (first_row + row) % channels;
    for (uint band = lane; band < band_count && row < rows; band += lanes)
        values[first_value + row * band_count + band] =
            from_power(band_power(counts, totals, channel, band), form);
}
