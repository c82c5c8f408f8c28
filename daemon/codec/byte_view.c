#include "codec/byte_view.h"

#include "base/macros.h"

size_t byte_view_read_at(const struct byte_view *view, uint64_t position, void *bytes, size_t count)
{
    if (position >= view->size)
        return 0;
    off_t offset = (off_t)(view->start + position);
    if (ftello(view->file) != offset && fseeko(view->file, offset, SEEK_SET) != 0)
        return 0;
    return fread(bytes, 1, MIN(count, view->size - position), view->file);
}

size_t byte_view_read(struct byte_view *view, void *bytes, size_t count)
{
    size_t got = byte_view_read_at(view, view->position, bytes, count);
    view->position += got;
    return got;
}

int64_t byte_view_seek(struct byte_view *view, int64_t offset, int whence)
{
    uint64_t base = whence == SEEK_CUR ? view->position : whence == SEEK_END ? view->size : 0;
    int64_t position;
    if (__builtin_add_overflow(base, offset, &position) || position < 0)
        return -1;
    view->position = (uint64_t)position;
    return position;
}

struct byte_view byte_view_part(const struct byte_view *view, uint64_t position, uint64_t size)
{
    position = MIN(position, view->size);
    return (struct byte_view){
        .file = view->file,
        .start = view->start + position,
        .size = MIN(size, view->size - position),
    };
}
