// Finds the largest log-magnitude. Floats that are not negative compare as their bits do.

#version 450
#extension GL_GOOGLE_include_directive : require

#include "coefficients.glsl"
#include "grid.glsl"

layout(binding = 1) restrict buffer Largest
{
    uint largest;
};

layout(push_constant) uniform Arguments
{
    uint first, count, is_complex;
    uint invocations;
};

shared uint group_largest;

void main()
{
    if (gl_LocalInvocationIndex == 0)
        group_largest = 0;
    barrier();
    float own = 0.0;
    for (uint index = flat_index(); index < count; index += invocations)
        own = max(own, log_magnitude(coefficient(first, index, is_complex != 0)));
    atomicMax(group_largest, floatBitsToUint(own));
    barrier();
    if (gl_LocalInvocationIndex == 0)
        atomicMax(largest, group_largest);
}
