// Turns the rows that VkFFT has transformed into the unit asked for.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "grid.glsl"
#include "units.glsl"

layout(binding = 0) readonly buffer Rows
{
    vec2 spectra[];
};
layout(binding = 1) writeonly buffer Values
{
    float values[];
};

layout(push_constant) uniform Arguments
{
    uint first_value, form;
    uint fft_size, bins;
    uint rows, lanes_log2;
    float edge_gain;
};

void main()
{
    RowWalk walk = row_walk(lanes_log2);
    if (walk.row >= rows)
        return;
    for (uint bin = walk.column; bin < bins; bin += walk.step) {
        uint index = walk.row * bins + bin;
        vec2 x = spectra[index];
        if (form == FORM_COMPLEX) {
            values[first_value + 2 * index] = limit_part(x.x);
            values[first_value + 2 * index + 1] = limit_part(x.y);
        } else {
            float gain = bin == 0 || 2 * bin == fft_size ? edge_gain : 1.0;
            values[first_value + index] = from_power(limit_power(gain * dot(x, x)), form);
        }
    }
}
