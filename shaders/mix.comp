// Mixes the channels down to one, once for each sample however much the frames overlap.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "bound_samples.glsl"
#include "compensated.glsl"
#include "grid.glsl"
#include "interleaved.glsl"

layout(binding = 1) writeonly buffer Mixed
{
    float mixed[];
};

layout(push_constant) uniform Arguments
{
    Interleaved from;
    uint channels;
    float second_sign; // -1 for the side channel
};

void main()
{
    uint index = flat_index();
    if (index >= from.count)
        return;
    uint address = interleaved_address(from, index);
    float share = 1.0 / float(channels);
    vec2 total = vec2(0.0);
    for (uint channel = 0; channel < channels; channel++) {
        float value = load_sample(address + channel * SAMPLE_BYTES) * share;
        total = compensated_add(total, channel == 1 ? second_sign * value : value);
    }
    mixed[index] = total.x;
}
