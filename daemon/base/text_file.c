#include "base/text_file.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/text.h"

#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define LARGEST_FILE_BYTES (64 * MIB)

/* Reads to the end instead of asking for the size, which a pipe does not have. */
static bool read_stream(FILE *stream, const char *path, const char *noun, struct file_bytes *file,
                        spectrad_error *error)
{
    for (size_t capacity = 16 * KIB; capacity <= LARGEST_FILE_BYTES; capacity *= 2) {
        char *grown = realloc(file->bytes, capacity);
        if (!grown)
            return fail_memory(error);
        file->bytes = grown;
        file->length += fread(grown + file->length, 1, capacity - file->length, stream);
        if (ferror(stream))
            return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot read the %s %s", noun, path);
        if (feof(stream))
            return true;
    }
    return fail(error, SPECTRAD_ERROR_LIMIT, "%s is no %s: it must be under %d MiB", path, noun,
                (int)(LARGEST_FILE_BYTES / MIB));
}

bool text_file_read(const char *path, const char *noun, struct file_bytes *file,
                    spectrad_error *error)
{
    *file = (struct file_bytes){0};
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return fail_errno(error, SPECTRAD_ERROR_NOT_FOUND, "cannot open the %s %s", noun, path);
    bool was_read = read_stream(stream, path, noun, file, error);
    fclose(stream);
    return was_read;
}

/* Windows' editors and shells write UTF-16. Without a mark, the first letter's zero byte tells. */
static const char *utf16_encoding(const unsigned char *start, size_t length)
{
    if (length < 2)
        return NULL;
    if ((start[0] == 0xFF && start[1] == 0xFE) || (start[0] && !start[1]))
        return "UTF-16LE";
    if ((start[0] == 0xFE && start[1] == 0xFF) || (!start[0] && start[1]))
        return "UTF-16BE";
    return NULL;
}

/* `text` has room for twice `length`. */
static bool decode(const void *bytes, size_t length, struct file_bytes *text)
{
    const char *encoding = utf16_encoding(bytes, length);
    if (!encoding) {
        if (length > 0)
            memcpy(text->bytes, bytes, length);
        text->length = length;
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t room = 2 * length;
    char *from = (char *)bytes, *to = text->bytes;
    bool is_done = iconv(converter, &from, &length, &to, &room) != (size_t)-1;
    iconv_close(converter);
    text->length = (size_t)(to - text->bytes);
    return is_done;
}

/* `file` has a NUL after its length. */
static bool visit_lines(struct file_bytes file, const char *name, line_visitor *visit, void *user,
                        spectrad_error *error)
{
    char *text = file.bytes, *file_end = text + file.length;
    for (unsigned line = 1; text < file_end; line++) {
        char *end = text + strcspn(text, "\r\n");
        if (!*end && end < file_end)
            return fail(error, SPECTRAD_ERROR_INVALID,
                        "%s:%u: a NUL byte is not text; save the file as UTF-8", name, line);
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
        *end = '\0';
        /* On any line, because files that were joined keep their marks. */
        while (text_after_prefix(text, BYTE_ORDER_MARK))
            text += strlen(BYTE_ORDER_MARK);
        if (!visit(user, line, text, error))
            return fail_within(error, "%s:%u", name, line);
        text = next;
    }
    return true;
}

bool text_file_visit(const void *bytes, size_t length, const char *name, line_visitor *visit,
                     void *user, spectrad_error *error)
{
    struct file_bytes text = {.bytes = calloc(length + 1, 2)};
    if (!text.bytes)
        return fail_memory(error);
    bool is_valid =
        decode(bytes, length, &text)
            ? visit_lines(text, name, visit, user, error)
            : fail(error, SPECTRAD_ERROR_INVALID, "%s:1: this is not text; save it as UTF-8", name);
    free(text.bytes);
    return is_valid;
}
