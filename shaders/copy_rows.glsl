// Copies rows between two layouts, scaled, and pads each with zeros. The includer defines REAL.
// The source may be the target, if the layouts are the same.

#include "grid.glsl"

layout(binding = 0) readonly buffer Source
{
    REAL source[];
};
layout(binding = 1) writeonly buffer Target
{
    REAL target[];
};

layout(push_constant) uniform Arguments
{
    uint source_first, source_pitch, source_columns;
    uint target_first, target_pitch, target_columns;
    uint rows, first_row, plane_rows;
    float first_row_gain, first_column_gain; // of each plane, for a DCT
    float scale[3];                          // their sum has all of a double's digits
};

void main()
{
    uint row = flat_index() / target_columns;
    uint column = flat_index() - row * target_columns;
    if (row >= rows)
        return;
    precise REAL gain = REAL(scale[2]) + REAL(scale[1]) + REAL(scale[0]);
    if (column == 0)
        gain *= first_column_gain;
    if ((first_row + row) % plane_rows == 0)
        gain *= first_row_gain;
    REAL value = 0.0;
    if (column < source_columns)
        value = gain * source[source_first + row * source_pitch + column];
    target[target_first + row * target_pitch + column] = value;
}
