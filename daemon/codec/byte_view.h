/* A range of a stream with a position of its own, so that several can share the stream. */
#pragma once

#include <stdint.h>
#include <stdio.h>

struct byte_view {
    FILE *file;
    uint64_t start, size;
    uint64_t position; /* from `start`; may lie beyond `size` */
};

/* These return how many bytes they read. After a failure of the system, ferror() is set. */
size_t byte_view_read_at(const struct byte_view *view, uint64_t position, void *bytes,
                         size_t count);
size_t byte_view_read(struct byte_view *view, void *bytes, size_t count);

/* As lseek(). */
int64_t byte_view_seek(struct byte_view *view, int64_t offset, int whence);

/* At most `size` bytes of `view`, from `position` on. */
struct byte_view byte_view_part(const struct byte_view *view, uint64_t position, uint64_t size);
