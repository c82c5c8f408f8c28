// Turns the rows that VkFFT has transformed into the unit asked for. An invocation takes the same
// column of a few rows, so that it has many loads in flight.

#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "complex.glsl"
#include "grid.glsl"
#include "units.glsl"

#include "spectra.glsl"

layout(constant_id = 2) const uint ROWS = 1;

void store(uint row, uint column, uint bin, vec2 x, uint as_form)
{
    uint index = row * (fft_size / 2 + 1) + bin;
    if (as_form == FORM_COMPLEX) {
        values[first_value + 2 * index] = limit_part(x.x);
        values[first_value + 2 * index + 1] = limit_part(x.y);
    } else {
        values[first_value + index] = from_power(power_of(x, column), as_form);
    }
}

void store_rows(uint row, uint column, Column bins[ROWS], uint as_form)
{
    [[unroll]] for (uint i = 0; i < ROWS; i++)
    {
        if (row + i < rows)
            store(row + i, column, column, bins[i].low, as_form);
        if (row + i < rows && has_mirror(column))
            store(row + i, column, mirror_of(column), bins[i].high, as_form);
    }
}

void main()
{
    uint row = backward_index() / columns * ROWS, column = backward_index() % columns;
    if (row >= rows)
        return;
    Column bins[ROWS];
    [[unroll]] for (uint i = 0; i < ROWS; i++) bins[i] =
        load_column(min(row + i, rows - 1), column);
    if (form == FORM_DECIBELS) // the usual one, compiled without the others' branches
        store_rows(row, column, bins, FORM_DECIBELS);
    else
        store_rows(row, column, bins, form);
}
