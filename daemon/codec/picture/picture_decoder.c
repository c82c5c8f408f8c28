#include "codec/picture/picture_decoder.h"

#include "base/macros.h"
#include "codec/file.h"

#include <libexif/exif-data.h>
#include <string.h>

static const struct orientation by_exif_value[] = {
    [2] = {.mirrors_columns = true},
    [3] = {.mirrors_columns = true, .mirrors_rows = true},
    [4] = {.mirrors_rows = true},
    [5] = {.transposes = true},
    [6] = {.transposes = true, .mirrors_columns = true},
    [7] = {.transposes = true, .mirrors_columns = true, .mirrors_rows = true},
    [8] = {.transposes = true, .mirrors_rows = true},
};

bool exif_has_prefix(const uint8_t *bytes, size_t length)
{
    return length >= sizeof EXIF_PREFIX && memcmp(bytes, EXIF_PREFIX, sizeof EXIF_PREFIX) == 0;
}

static size_t read_orientation_tag(ExifData *data)
{
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        return exif_get_short(entry->data, exif_data_get_byte_order(data));
    if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
        return exif_get_long(entry->data, exif_data_get_byte_order(data));
    return 0;
}

struct orientation orientation_from_exif(const uint8_t *exif, size_t length)
{
    size_t value = 0;
    ExifData *data = exif_data_new();
    if (data) {
        exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
        exif_data_load_data(data, exif, (unsigned)length);
        value = read_orientation_tag(data);
        exif_data_unref(data);
    }
    return orientation_from_tag(value);
}

struct orientation orientation_read_exif(FILE *file, size_t length)
{
    uint8_t exif[EXIF_MAX_BYTES] = EXIF_PREFIX;
    uint8_t *chunk = exif + sizeof EXIF_PREFIX;
    length = fread(chunk, 1, MIN(length, sizeof exif - sizeof EXIF_PREFIX), file);
    if (exif_has_prefix(chunk, length))
        return orientation_from_exif(chunk, length);
    return orientation_from_exif(exif, sizeof EXIF_PREFIX + length);
}

struct orientation orientation_from_tag(size_t value)
{
    return by_exif_value[value < COUNT_OF(by_exif_value) ? value : 0];
}

void orientation_set_size(struct orientation orientation, size_t stored_width, size_t stored_height,
                          struct picture_header *header)
{
    header->width = orientation.transposes ? stored_height : stored_width;
    header->height = orientation.transposes ? stored_width : stored_height;
    if (orientation.transposes)
        header->lines = orientation.mirrors_columns ? LINES_FROM_RIGHT : LINES_FROM_LEFT;
    else
        header->lines = orientation.mirrors_rows ? LINES_FROM_BOTTOM : LINES_FROM_TOP;
}
