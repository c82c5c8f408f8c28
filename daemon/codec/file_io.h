/* stdio with errors that name their cause, for the codecs. */
#pragma once

#include "codec/file_kind.h"

/* About a millisecond of work: how much is done between two looks at a `struct progress`. */
enum { VALUES_PER_STEP = 1 << 16 };

bool file_seek(FILE *file, size_t offset, spectrad_error *error);

/* Leaves the file at its end. */
bool file_length(FILE *file, size_t *length, spectrad_error *error);

/* All of `length`, or fail_truncated(). */
bool file_read(FILE *file, enum file_kind kind, void *bytes, size_t length, spectrad_error *error);

bool file_write(FILE *file, const void *bytes, size_t length, spectrad_error *error);
bool file_flush(FILE *file, spectrad_error *error);

/* Explains a short read: the system failed, or the file ends early. */
bool fail_truncated(FILE *file, enum file_kind kind, spectrad_error *error);

/* progress_go_on() at the first row, and then once a step. */
static inline bool progress_at_row(const struct progress *progress, size_t row, size_t width,
                                   spectrad_error *error)
{
    return row % (VALUES_PER_STEP / width + 1) != 0 || progress_go_on(progress, error);
}
