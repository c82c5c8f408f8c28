#include "base/ini.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/text.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define LARGEST_FILE_BYTES (64 * MIB)

/* `bytes` has a NUL after its `length`. */
struct contents {
    char *bytes;
    size_t length;
};

/* Reads to the end instead of asking for the size, which a pipe does not have. */
static bool read_stream(FILE *file, const char *path, struct contents *contents,
                        spectrad_error *error)
{
    for (size_t capacity = 16 * KIB; capacity <= LARGEST_FILE_BYTES; capacity *= 2) {
        char *grown = realloc(contents->bytes, capacity + 1);
        if (!grown)
            return fail_memory(error);
        contents->bytes = grown;
        contents->length += fread(grown + contents->length, 1, capacity - contents->length, file);
        grown[contents->length] = '\0';
        if (ferror(file))
            return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot read the configuration %s",
                              path);
        if (feof(file))
            return true;
    }
    return fail(error, SPECTRAD_ERROR_LIMIT, "%s is no configuration: it must be under %d MiB",
                path, (int)(LARGEST_FILE_BYTES / MIB));
}

static bool read_file(const char *path, struct contents *contents, spectrad_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail_errno(error, SPECTRAD_ERROR_NOT_FOUND, "cannot open the configuration %s",
                          path);
    bool was_read = read_stream(file, path, contents, error);
    fclose(file);
    return was_read;
}

/* Windows' editors and shells write UTF-16. Without a mark, the first letter's zero byte tells. */
static const char *utf16_encoding(const struct contents *contents)
{
    const unsigned char *start = (const unsigned char *)contents->bytes;
    if (contents->length < 2)
        return NULL;
    if ((start[0] == 0xFF && start[1] == 0xFE) || (start[0] && !start[1]))
        return "UTF-16LE";
    if ((start[0] == 0xFE && start[1] == 0xFF) || (!start[0] && start[1]))
        return "UTF-16BE";
    return NULL;
}

static bool convert_to_utf8(const char *encoding, struct contents *contents)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t unread = contents->length, room = 2 * unread;
    char *converted = calloc(room + 1, 1), *from = contents->bytes, *to = converted;
    bool is_done = converted && iconv(converter, &from, &unread, &to, &room) != (size_t)-1;
    iconv_close(converter);
    free(contents->bytes);
    *contents = (struct contents){converted, (size_t)(to - converted)};
    return is_done;
}

static bool decode(const char *path, struct contents *contents, spectrad_error *error)
{
    const char *encoding = utf16_encoding(contents);
    if ((encoding && !convert_to_utf8(encoding, contents)) || !contents->bytes)
        return fail(error, SPECTRAD_ERROR_INVALID, "%s:1: this is not text; save it as UTF-8",
                    path);
    return true;
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

static bool starts_with_space(const char *text)
{
    return text_skip_space(text) != text;
}

/* Quotes count only around whole words, so the apostrophe in it's.wav is an ordinary letter. */
static const char *closing_quote(const char *opening)
{
    for (const char *at = strchr(opening + 1, *opening); at; at = strchr(at + 1, *opening))
        if (!at[1] || at[1] == ',' || starts_with_space(at + 1))
            return at;
    return NULL;
}

static size_t length_before_comment(const char *text)
{
    bool follows_space = false, starts_word = true, may_quote = true;
    const char *at = text;
    while (*at && !(follows_space && (*at == '#' || *at == ';'))) {
        if (may_quote && starts_word && is_quote(*at)) {
            const char *closing = closing_quote(at);
            may_quote = closing != NULL; /* searching again from each quote would be quadratic */
            at = closing ? closing : at;
        }
        follows_space = starts_with_space(at);
        starts_word = follows_space || *at == ':' || *at == ',';
        at = follows_space ? text_skip_space(at) : at + 1;
    }
    return (size_t)(at - text);
}

char *ini_unquote(char *text)
{
    text = text_trim(text);
    const char *closing = is_quote(*text) ? closing_quote(text) : NULL;
    if (!closing || closing[1])
        return text;
    text[closing - text] = '\0';
    return text + 1;
}

static bool is_blank_or_comment(const char *text)
{
    text = text_skip_space(text);
    return !*text || *text == '#' || *text == ';';
}

static bool read_heading(char *text, const struct ini_handler *handler, spectrad_error *error)
{
    char *end = strchr(text, ']');
    if (!end || !is_blank_or_comment(end + 1))
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "a section starts with [NAME] on a line of its own, not \"%s\"",
                    text_excerpt(text).text);
    *end = '\0';
    return handler->section(handler->user, text_trim(text + 1), error);
}

static bool read_entry(char *text, unsigned line, const struct ini_handler *handler,
                       spectrad_error *error)
{
    size_t key_length = strcspn(text, "=#;");
    if (key_length == 0 || text[key_length] != '=')
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "expected KEY = VALUE, [SECTION] or a comment, not \"%s\"",
                    text_excerpt(text).text);
    text[key_length] = '\0';
    char *key = text_trim(text), *value = text + key_length + 1;
    value[length_before_comment(value)] = '\0';
    value = text_trim(value);
    if (is_quote(*value) && !closing_quote(value))
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "the value of %s must end with the quote that it starts with",
                    text_excerpt(key).text);
    return handler->entry(handler->user, line, key, ini_unquote(value), error);
}

static bool read_line(char *text, unsigned line, const struct ini_handler *handler,
                      spectrad_error *error)
{
    /* On any line, because files that were joined keep their marks. */
    while (text_after_prefix(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    if (is_blank_or_comment(text))
        return true;
    text = text_trim(text);
    return *text == '[' ? read_heading(text, handler, error)
                        : read_entry(text, line, handler, error);
}

static bool read_lines(const char *path, struct contents contents,
                       const struct ini_handler *handler, spectrad_error *error)
{
    char *text = contents.bytes, *file_end = text + contents.length;
    for (unsigned line = 1; text < file_end; line++) {
        char *end = text + strcspn(text, "\r\n");
        if (!*end && end < file_end)
            return fail(error, SPECTRAD_ERROR_INVALID,
                        "%s:%u: a NUL byte is not text; save the file as UTF-8", path, line);
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
        *end = '\0';
        if (!read_line(text, line, handler, error))
            return fail_within(error, "%s:%u", path, line);
        text = next;
    }
    return true;
}

bool ini_read(const char *path, const struct ini_handler *handler, spectrad_error *error)
{
    struct contents contents = {0};
    bool is_valid = read_file(path, &contents, error) && decode(path, &contents, error) &&
                    read_lines(path, contents, handler, error);
    free(contents.bytes);
    return is_valid;
}

/* Whether something in `value` would read as the end of these quotes around it. */
static bool would_close(const char *value, char quote)
{
    const char *first = strchr(value, quote);
    return first && (first[1] == ',' || starts_with_space(first + 1) || closing_quote(first));
}

void ini_write_entry(FILE *output, const char *key, const char *value, const char *comment)
{
    const char *quote = "";
    if (strpbrk(value, "#;") || is_quote(*value))
        quote = would_close(value, '"') ? "'" : "\"";
    fprintf(output, "%s =%s%s%s%s", key, *value ? " " : "", quote, value, quote);
    if (comment)
        fprintf(output, "  ; %s", comment);
    fputc('\n', output);
}
