// Reads the rows that VkFFT has transformed. A row of even size was transformed as half as many
// complex points. It is untangled here, which gives each bin together with its mirror. A column is
// such a pair, or one bin of any other row.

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

layout(constant_id = 0) const bool IS_TANGLED = true;
layout(constant_id = 1) const uint LEG_BITS = 0; // see window.comp

layout(push_constant) uniform Arguments
{
    uint first_value, form;
    uint fft_size, points, columns, rows;
    float edge_gain;
    // Only for bands.
    uint first_row, channels;
    uint piece_count, band_count;
    uint row_floats, lane_bits;
};

struct Column {
    vec2 low, high; // its bin, and the mirror
};

uint mirror_of(uint column)
{
    return points - column;
}

bool has_mirror(uint column)
{
    return IS_TANGLED && mirror_of(column) != column;
}

vec2 load_point(uint row, uint point)
{
    uint part = point & ((1u << LEG_BITS) - 1u);
    return spectra[row * points + part * (points >> LEG_BITS) + (point >> LEG_BITS)];
}

Column load_column(uint row, uint column)
{
    Column bins = Column(load_point(row, column), vec2(0.0));
    if (IS_TANGLED) {
        bins.high = load_point(row, column == 0 ? 0 : mirror_of(column));
        untangle(bins.low, bins.high, roots[column]);
        bins = Column(0.5 * bins.low, 0.5 * bins.high);
    }
    return bins;
}

// Of a column's bin or its mirror.
float power_of(vec2 bin, uint column)
{
    bool is_edge = column == 0 || (!IS_TANGLED && 2 * column == fft_size);
    return limit_power((is_edge ? edge_gain : 1.0) * dot(bin, bin));
}
