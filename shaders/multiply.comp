// Multiplies one spectrum by another.

#version 450
#extension GL_GOOGLE_include_directive : require

#include "complex.glsl"
#include "grid.glsl"

layout(binding = 0) restrict buffer Spectrum
{
    vec2 spectrum[];
};
layout(binding = 1) readonly restrict buffer Factors
{
    vec2 factors[];
};

layout(push_constant) uniform Arguments
{
    uint count;
    float scale;
};

void main()
{
    uint index = flat_index();
    if (index < count)
        spectrum[index] = complex_product(spectrum[index], scale * factors[index]);
}
