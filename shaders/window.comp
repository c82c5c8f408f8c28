// Cuts overlapping frames from the samples and windows them, into rows that VkFFT transforms in
// place. A row is one channel of one frame, padded with zeros.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "bound_samples.glsl"
#include "grid.glsl"

layout(binding = 1) writeonly restrict buffer Rows
{
    vec2 pairs[];
};
layout(binding = 2) readonly restrict buffer Window
{
    vec2 weights[];
};

layout(push_constant) uniform Arguments
{
    uint first_byte, stride, hop_bytes, plane_bytes;
    uint channels, window_size, points;
    uint first_row, rows, lanes_log2;
};

void main()
{
    RowWalk walk = row_walk(lanes_log2);
    if (walk.row >= rows)
        return;
    uint frame = (first_row + walk.row) / channels;
    uint channel = first_row + walk.row - frame * channels;
    uint start = first_byte + frame * hop_bytes + channel * plane_bytes;

    for (uint pair = walk.column; pair < points; pair += walk.step) {
        uint n = 2 * pair;
        vec2 value = vec2(0.0);
        if (n < window_size) {
            uint next = min(n + 1, window_size - 1); // an odd window's last weight is 0
            value = weights[pair] *
                    vec2(load_sample(start + n * stride), load_sample(start + next * stride));
        }
        pairs[walk.row * points + pair] = value;
    }
}
