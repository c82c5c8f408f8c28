// Draws a plane of coefficients as a picture: the log-magnitude, or the phase.

#version 450
#extension GL_GOOGLE_include_directive : require

#include "coefficients.glsl"
#include "grid.glsl"

const uint VIEW_MAGNITUDE = 0, VIEW_PHASE = 1, VIEW_REAL_MAGNITUDE = 2;
const float PI = 3.14159265358979;

layout(binding = 1) readonly restrict buffer Largest
{
    float largest;
};
layout(binding = 2) writeonly restrict buffer Picture
{
    float picture[];
};

layout(push_constant) uniform Arguments
{
    uvec2 size, origin; // where zero frequency goes
    uint first, first_pixel, view;
    float white;
};

// A real picture's spectrum at -k is the conjugate of that at k.
vec2 from_half(uvec2 bin)
{
    uint columns = size.x / 2 + 1;
    if (bin.x < columns)
        return coefficient(first, bin.y * columns + bin.x, true);
    bin = (size - bin) % size;
    return vec2(1.0, -1.0) * coefficient(first, bin.y * columns + bin.x, true);
}

void main()
{
    uvec2 pixel = uvec2(flat_index() % size.x, flat_index() / size.x);
    if (pixel.y >= size.y)
        return;
    uvec2 bin = (pixel + size - origin) % size;
    vec2 x = view == VIEW_REAL_MAGNITUDE ? coefficient(first, bin.y * size.x + bin.x, false)
                                         : from_half(bin);
    float share;
    if (view != VIEW_PHASE)
        share = largest > 0.0 ? log_magnitude(x) / largest : 0.0;
    else if (x.y == 0.0 || 2 * bin % size == uvec2(0)) // real, but for rounding
        share = x.x < 0.0 ? 1.0 : 0.5;
    else
        share = atan(x.y, x.x) / (2.0 * PI) + 0.5;
    picture[first_pixel + flat_index()] = white * share;
}
