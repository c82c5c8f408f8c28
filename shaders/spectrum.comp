// Turns the rows that VkFFT has transformed into the unit asked for. A row of even size was
// transformed as half as many complex points, and is untangled here.

#version 450
#extension GL_GOOGLE_include_directive : require

#include "complex.glsl"
#include "grid.glsl"
#include "units.glsl"

layout(binding = 0) readonly restrict buffer Rows
{
    vec2 spectra[];
};
layout(binding = 1) writeonly restrict buffer Values
{
    float values[];
};
layout(binding = 2) readonly restrict buffer Roots
{
    vec2 roots[];
};

layout(push_constant) uniform Arguments
{
    uint first_value, form;
    uint fft_size, points, columns;
    uint rows, lanes_log2;
    float edge_gain;
};

void store(uint row, uint bin, vec2 x)
{
    uint index = row * (fft_size / 2 + 1) + bin;
    if (form == FORM_COMPLEX) {
        values[first_value + 2 * index] = limit_part(x.x);
        values[first_value + 2 * index + 1] = limit_part(x.y);
    } else {
        float gain = bin == 0 || 2 * bin == fft_size ? edge_gain : 1.0;
        values[first_value + index] = from_power(limit_power(gain * dot(x, x)), form);
    }
}

void main()
{
    RowWalk walk = row_walk(lanes_log2);
    if (walk.row >= rows)
        return;
    uint first = walk.row * points;
    for (uint bin = walk.column; bin < columns; bin += walk.step) {
        vec2 low = spectra[first + bin];
        if (2 * points == fft_size) {
            vec2 high = spectra[first + (bin == 0 ? 0 : points - bin)];
            untangle(low, high, roots[bin]);
            low *= 0.5;
            if (2 * bin != points)
                store(walk.row, points - bin, 0.5 * high);
        }
        store(walk.row, bin, low);
    }
}
