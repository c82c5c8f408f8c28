#include "codec/file_kind.h"

#include "base/error.h"
#include "base/macros.h"
#include "codec/file_io.h"

#include <string.h>

#define ACCEPTED "a PNG, JPEG or NumPy .npy file"

/* A PNG's other four bytes are there to show damage by a transfer as text; libpng reports that. */
static const struct {
    const char *name, *media_type, *signature;
} kinds[] = {
    [FILE_PNG] = {"PNG", "image/png", "\x89PNG"},
    [FILE_JPEG] = {"JPEG", "image/jpeg", "\xff\xd8\xff"},
    [FILE_NPY] = {".npy", "application/octet-stream", "\x93NUMPY"},
};

/* What people are likely to send instead. */
static const struct {
    size_t offset;
    const char *signature, *name;
} others[] = {
    {0, "GIF8", "a GIF"},
    {0, "II*", "a TIFF"},
    {8, "WEBP", "a WebP picture"},
    {4, "ftypheic", "a HEIC picture"},
    {4, "ftypavif", "an AVIF picture"},
    {8, "WAVE", "a WAV recording"},
    {0, "%PDF", "a PDF"},
    {0, "PK\x03\x04", "a ZIP or .npz archive"},
};

static bool starts_with(const char *bytes, const char *signature)
{
    return strncmp(bytes, signature, strlen(signature)) == 0;
}

bool file_kind_detect(FILE *file, enum file_kind *kind, spectrad_error *error)
{
    char start[16] = {0};
    if (!file_seek(file, 0, error))
        return false;
    size_t length = fread(start, 1, sizeof start, file);
    if (ferror(file))
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot read the file");
    if (length == 0)
        return fail(error, SPECTRAD_ERROR_INVALID, "the file is empty: give " ACCEPTED);

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (starts_with(start, kinds[i].signature)) {
            *kind = (enum file_kind)i;
            return file_seek(file, 0, error);
        }
    }
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (starts_with(start + others[i].offset, others[i].signature))
            return fail(error, SPECTRAD_ERROR_UNSUPPORTED, "the file is %s: give " ACCEPTED,
                        others[i].name);
    return fail(error, SPECTRAD_ERROR_UNSUPPORTED, "the file is not " ACCEPTED);
}

const char *file_kind_name(enum file_kind kind)
{
    return kinds[kind].name;
}

const char *file_kind_media_type(enum file_kind kind)
{
    return kinds[kind].media_type;
}
