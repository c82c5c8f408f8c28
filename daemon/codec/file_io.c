#include "codec/file_io.h"

#include "base/error.h"

bool file_seek(FILE *file, size_t offset, spectrad_error *error)
{
    return fseeko(file, (off_t)offset, SEEK_SET) == 0 ||
           fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot seek in the file");
}

bool file_length(FILE *file, size_t *length, spectrad_error *error)
{
    off_t end = fseeko(file, 0, SEEK_END) == 0 ? ftello(file) : -1;
    *length = (size_t)end;
    return end >= 0 || fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot seek in the file");
}

bool file_read(FILE *file, enum file_kind kind, void *bytes, size_t length, spectrad_error *error)
{
    return fread(bytes, 1, length, file) == length || fail_truncated(file, kind, error);
}

bool file_write(FILE *file, const void *bytes, size_t length, spectrad_error *error)
{
    return fwrite(bytes, 1, length, file) == length ||
           fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot write the result");
}

bool file_flush(FILE *file, spectrad_error *error)
{
    return fflush(file) == 0 || fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot write the result");
}

bool fail_truncated(FILE *file, enum file_kind kind, spectrad_error *error)
{
    if (ferror(file))
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot read the file");
    return fail(error, SPECTRAD_ERROR_INVALID, "the %s file is truncated", file_kind_name(kind));
}
