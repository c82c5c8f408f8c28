// Cuts overlapping frames from the samples and windows them, into rows that VkFFT transforms in
// place. A row is one channel of one frame, padded with zeros; a point is two of its samples.
//
// A row may be split into LEGS parts, by one step of decimation in frequency. The transform of part
// r then holds the row's points r, r + LEGS, r + 2 LEGS and so on.
//
// An invocation takes the same points of a few rows. So it has many loads in flight, and reads the
// tables once for all of them.

#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

layout(constant_id = 1) const uint LEG_BITS = 0;
layout(constant_id = 2) const uint ELEMENTS = 1; // points for each invocation

const uint LEGS = 1u << LEG_BITS;
const uint ROWS = ELEMENTS / LEGS;

#include "bound_samples.glsl"
#include "butterflies.glsl"
#include "complex.glsl"
#include "grid.glsl"

layout(binding = 1) writeonly restrict buffer Rows
{
    vec2 points[];
};
layout(binding = 2) readonly restrict buffer Window
{
    vec2 weights[];
};
// The twiddle of each point of a split row.
layout(binding = 3) readonly restrict buffer Twiddles
{
    vec2 twiddles[];
};

layout(push_constant) uniform Arguments
{
    uint first_byte, stride, hop_bytes, plane_bytes;
    uint channels, window_size, columns; // the last is the points of one part
    uint first_row, rows;
};

void load_rows(uint row, uint column)
{
    uint frame = (first_row + row) / channels, channel = first_row + row - frame * channels;
    [[unroll]] for (uint i = 0; i < ROWS; i++)
    {
        uint start = first_byte + frame * hop_bytes + channel * plane_bytes;
        [[unroll]] for (uint leg = 0; leg < LEGS; leg++)
        {
            // Past the window's end any sample will do, as its weight is 0.
            uvec2 n = min(2 * (column + leg * columns) + uvec2(0, 1), window_size - 1);
            v[i * LEGS + (LEGS > 1 ? reversed(leg, LEG_BITS) : 0)] =
                vec2(load_sample(start + n.x * stride), load_sample(start + n.y * stride));
        }
        channel += row + i + 1 < rows ? 1 : 0; // the last row stands in for those after it
        frame += channel == channels ? 1 : 0;
        channel = channel == channels ? 0 : channel;
    }
}

void apply_window(uint column)
{
    [[unroll]] for (uint leg = 0; leg < LEGS; leg++)
    {
        uint point = column + leg * columns, last = (window_size - 1) / 2;
        vec2 weight = weights[min(point, last)] * (point <= last ? 1.0 : 0.0);
        [[unroll]] for (uint i = 0; i < ROWS; i++)
            v[i * LEGS + (LEGS > 1 ? reversed(leg, LEG_BITS) : 0)] *= weight;
    }
}

void split_rows(uint column)
{
    transform_registers(LEG_BITS);
    [[unroll]] for (uint leg = 1; leg < LEGS; leg++)
    {
        vec2 twiddle = twiddles[column + leg * columns];
        [[unroll]] for (uint i = 0; i < ROWS; i++) v[i * LEGS + leg] =
            complex_product(v[i * LEGS + leg], twiddle);
    }
}

void main()
{
    uint row = backward_index() / columns * ROWS, column = backward_index() % columns;
    if (row >= rows)
        return;
    load_rows(row, column);
    apply_window(column);
    if (LEGS > 1)
        split_rows(column);
    [[unroll]] for (uint i = 0; i < ELEMENTS; i++)
    {
        if (row + i / LEGS < rows)
            points[(row * LEGS + i) * columns + column] = v[i];
    }
}
