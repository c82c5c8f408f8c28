// Weighted sums along the middle axis of values[outer][index][inner]. A dispatch takes a range of
// outputs and a range of inputs; where the inputs need several, the later ones add to the first.

#version 450
#extension GL_GOOGLE_include_directive : require

#include "compensated.glsl"
#include "grid.glsl"

layout(binding = 0) readonly restrict buffer Source
{
    float source[];
};
layout(binding = 1) restrict buffer Target
{
    float target[];
};
layout(binding = 2) readonly restrict buffer Runs
{
    uvec2 runs[]; // first and count
};
layout(binding = 3) readonly restrict buffer Weights
{
    float weights[];
};

layout(push_constant) uniform Arguments
{
    uint source_first, source_pitch, input_begin, input_end;
    uint target_first, target_pitch, output_begin, outputs;
    uint outers, inners, most_taps, adds;
};

void main()
{
    uint line = flat_index() / inners, inner = flat_index() - line * inners;
    uint outer = line / outputs, place = line - outer * outputs;
    if (outer >= outers)
        return;

    uvec2 run = runs[output_begin + place];
    uint from = source_first + outer * source_pitch + inner;
    uint to = target_first + outer * target_pitch + place * inners + inner;
    uint first_weight = (output_begin + place) * most_taps;
    vec2 total = vec2(0.0);
    for (uint i = max(run.x, input_begin); i < min(run.x + run.y, input_end); i++) {
        float term = weights[first_weight + i - run.x] * source[from + (i - input_begin) * inners];
        total = compensated_add(total, term);
    }
    target[to] = adds != 0 ? target[to] + total.x : total.x;
}
