// Access to buffers by device address. A constant index from an address costs nothing, while a
// descriptor costs an addition and a bounds check for every access.

layout(buffer_reference, buffer_reference_align = 4) readonly restrict buffer Words
{
    uint at[];
};
layout(buffer_reference, buffer_reference_align = 8) readonly restrict buffer Pairs
{
    vec2 at[];
};
layout(buffer_reference, buffer_reference_align = 16) readonly restrict buffer Vectors
{
    uvec4 at[];
};
layout(buffer_reference, buffer_reference_align = 4) writeonly restrict buffer Floats
{
    float at[];
};

uvec2 advanced(uvec2 address, uint bytes)
{
    uint carry;
    uint low = uaddCarry(address.x, bytes, carry);
    return uvec2(low, address.y + carry);
}
