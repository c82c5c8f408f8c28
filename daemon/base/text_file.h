/* Text files as people save them: UTF-8 or UTF-16, with or without a byte-order mark, with any line
 * ends. */
#pragma once

#include "spectrad.h"

struct file_bytes {
    char *bytes;
    size_t length;
};

/* Reads a whole file, which errors call `noun`. Free the bytes, after a failure too: with wipe_free
 * if they may hold a secret, for there is no other copy. A FIFO or a device is refused, since
 * waiting for one would block every later reload. A shell's pipe, as in <(...), is read. */
bool text_file_read(const char *path, const char *noun, struct file_bytes *file,
                    spectrad_error *error);

/* For a file that a library will open by its path: fails unless it is a readable, regular file. */
bool text_file_check(const char *path, const char *noun, spectrad_error *error);

/* `text` has no line end, may be changed, and is valid during the call only. Bytes that are not
 * UTF-8 are still in it, because replacing them would make another path or password of it. */
typedef bool line_visitor(void *user, unsigned line, char *text, spectrad_error *error);

/* Errors, the visitor's too, begin "NAME:LINE: ". */
bool text_file_visit(const void *bytes, size_t length, const char *name, line_visitor *visit,
                     void *user, spectrad_error *error);
