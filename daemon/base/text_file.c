#include "base/text_file.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/text.h"
#include "base/wipe.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define LARGEST_FILE_BYTES (64 * MIB)
#define PIPE_PATIENCE_S 10

static bool fail_irregular(const char *path, const char *noun, spectrad_error *error)
{
    return fail(error, SPECTRAD_ERROR_INVALID,
                "the %s %s is not a regular file; name one that is no FIFO or device", noun, path);
}

/* Whether reading will come to an end. An unnamed pipe already has its writer, whereas a FIFO may
 * never get one. A folder fails at its first read. */
static bool has_an_end(int fd, const char *path)
{
    struct stat file;
    struct statfs system;
    return (fstat(fd, &file) == 0 && (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode))) ||
           strcmp(path, "/dev/null") == 0 ||
           (fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC);
}

/* Reads to the end instead of asking for the size, which a pipe does not have. It uses no FILE,
 * whose buffer would keep a copy. */
static bool read_to_end(int fd, const char *path, const char *noun, struct file_bytes *file,
                        spectrad_error *error)
{
    for (size_t capacity = 0;;) {
        if (file->length == LARGEST_FILE_BYTES)
            return fail(error, SPECTRAD_ERROR_LIMIT, "%s is no %s: it must be under %d MiB", path,
                        noun, (int)(LARGEST_FILE_BYTES / MIB));
        if (file->length == capacity) {
            capacity = MAX(2 * capacity, 16 * KIB);
            char *grown = wipe_realloc(file->bytes, capacity);
            if (!grown)
                return fail_memory(error);
            file->bytes = grown;
        }
        ssize_t got = read(fd, file->bytes + file->length, capacity - file->length);
        if (got == 0)
            return true;
        if (got > 0)
            file->length += (size_t)got;
        else if (errno != EAGAIN && errno != EINTR)
            return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot read the %s %s", noun, path);
        else if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PIPE_PATIENCE_S * 1000) == 0)
            return fail(error, SPECTRAD_ERROR_INVALID,
                        "the %s %s is a pipe that has sent nothing for %d s; name a regular file",
                        noun, path, PIPE_PATIENCE_S);
    }
}

bool text_file_read(const char *path, const char *noun, struct file_bytes *file,
                    spectrad_error *error)
{
    *file = (struct file_bytes){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fail_errno(error, SPECTRAD_ERROR_NOT_FOUND, "cannot open the %s %s", noun, path);
    bool was_read = has_an_end(fd, path) ? read_to_end(fd, path, noun, file, error)
                                         : fail_irregular(path, noun, error);
    close(fd);
    return was_read;
}

bool text_file_check(const char *path, const char *noun, spectrad_error *error)
{
    struct stat file;
    if (access(path, R_OK) != 0 || stat(path, &file) != 0)
        return fail_errno(error, SPECTRAD_ERROR_INVALID, "cannot read the %s %s", noun, path);
    return S_ISREG(file.st_mode) || fail_irregular(path, noun, error);
}

/* Windows' shells and spreadsheets write UTF-16. Without a mark, the first letter's zero byte
 * tells. NULL for any other text. */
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
    wipe_free(text.bytes);
    return is_valid;
}
