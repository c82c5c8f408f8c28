#include "job/image/spectrum_layout.h"

#include <string.h>

static size_t negated(size_t frequency, size_t length)
{
    return frequency ? length - frequency : 0;
}

static size_t rotated(size_t index, size_t by, size_t length)
{
    return index + by < length ? index + by : index + by - length;
}

/* Where the file has zero frequency along an axis. */
static size_t origin(const struct spectrum_layout *layout, size_t length)
{
    return layout->is_shifted ? length / 2 : 0;
}

const float *spectrum_file_row(const struct spectrum_layout *layout, const float *plane, size_t row,
                               float *scratch)
{
    size_t width = layout->width, height = layout->height, columns = layout->engine_columns;
    size_t frequency = rotated(row, height - origin(layout, height), height);
    const float *own = plane + 2 * columns * frequency;
    if (layout->is_half)
        return own;
    const float *mirror = plane + 2 * columns * negated(frequency, height);
    for (size_t column = 0; column < width; column++) {
        float *value = scratch + 2 * rotated(column, origin(layout, width), width);
        value[0] = column < columns ? own[2 * column] : mirror[2 * (width - column)];
        value[1] = column < columns ? own[2 * column + 1] : -mirror[2 * (width - column) + 1];
    }
    return scratch;
}

void spectrum_fold(const struct spectrum_layout *layout, const float *file, float *plane)
{
    size_t width = layout->width, height = layout->height, columns = layout->engine_columns;
    size_t stride = 2 * (layout->is_half ? columns : width);
    size_t top = origin(layout, height), left = origin(layout, width);
    for (size_t row = 0; row < height; row++, plane += 2 * columns) {
        const float *own = file + stride * rotated(row, top, height);
        if (layout->is_half) {
            memcpy(plane, own, stride * sizeof *plane);
            continue;
        }
        const float *mirror = file + stride * rotated(negated(row, height), top, height);
        for (size_t column = 0; column < columns; column++) {
            const float *value = own + 2 * rotated(column, left, width);
            const float *opposite = mirror + 2 * rotated(negated(column, width), left, width);
            plane[2 * column] = value[0] / 2 + opposite[0] / 2;
            plane[2 * column + 1] = value[1] / 2 - opposite[1] / 2;
        }
    }
}
