#include "base/correction_line.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { LONGEST_LINE = 255 };

static const struct unit hertz_units[] = {{"", 1}, {"Hz", 1}, {"k", 1e3}, {"kHz", 1e3}, {0}};
static const struct unit level_units[] = {{"", 1}, {"dB", 1}, {0}};

struct field {
    char text[LONGEST_LINE + 1];
};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool is_comment(const char *text)
{
    return *text == '*' || (*text == '#' && !text_after_prefix(text, "#N/A")) ||
           text_after_prefix(text, "//");
}

/* Whether `at` is the space or apostrophe of "1 000" in a number that starts at `start`. */
static bool is_between_thousands(const char *start, const char *at, const char *next)
{
    start += *start == '"';
    size_t before = strspn(start, DIGITS);
    return before >= 1 && before <= 3 && start + before == at && strspn(next, DIGITS) == 3;
}

/* The line up to its comment, with plain spaces and minus signs, and "1 000" closed up. */
static struct field simplify(const char *text)
{
    struct field plain = {""};
    bool has_columns = strpbrk(text, "\t;") || strchr(text, '"');
    size_t length = 0;
    for (const char *at = text, *next; *at && !is_comment(at) && length < LONGEST_LINE; at = next) {
        const char *after_minus = text_after_prefix(at, "\xE2\x88\x92");
        const char *after_space = *at == ' ' || *at == '\t' ? at : text_skip_space(at);
        next = after_minus ? after_minus : MAX(after_space, at + 1);
        bool is_space = *at == ' ' || after_space > at;
        if ((*at == '\'' || (is_space && has_columns)) && is_between_thousands(text, at, next))
            continue;
        plain.text[length++] = (char)(after_minus ? '-' : is_space ? ' ' : *at);
    }
    return plain;
}

/* Whether a comma between digits is part of a number: it is if something else parts the first
 * field from the second. */
static bool has_other_separator(const char *text)
{
    const char *end = text + strcspn(text, " \t;");
    const char *next = end + strspn(end, " \t;");
    const char *comma = strchr(text, ',');
    bool is_unit = text_after_prefix(next, "Hz") || text_after_prefix(next, "kHz");
    if (is_unit)
        return has_other_separator(next);
    return !comma || comma > end || (*next && strchr(DIGITS "+-.\"", *next));
}

struct splitter {
    const char *at;
    bool keeps_commas;
};

static struct field next_field(struct splitter *splitter)
{
    struct field field = {""};
    const char *at = splitter->at;
    size_t length = 0;
    for (bool is_quoted = false; *at; at++) {
        bool is_inner = splitter->keeps_commas && length > 0 && is_digit(at[1]);
        if (!is_quoted && (strchr(" \t;", *at) || (*at == ',' && !is_inner)))
            break;
        if (*at == '"')
            is_quoted = !is_quoted;
        else
            field.text[length++] = *at;
    }
    at += strspn(at, " \t");
    at += *at == ',' || *at == ';';
    splitter->at = at + strspn(at, " \t");
    return field;
}

/* With the unit that may follow it as a field of its own. */
static struct field next_quantity(struct splitter *splitter, const struct unit *units)
{
    struct field field = next_field(splitter);
    struct splitter ahead = *splitter;
    struct field unit = next_field(&ahead);
    for (units++; units->suffix && is_digit(field.text[MAX(strlen(field.text), 1) - 1]); units++) {
        if (text_same_word(unit.text, units->suffix)) {
            text_append(field.text, sizeof field.text, " %s", unit.text);
            *splitter = ahead;
        }
    }
    return field;
}

static unsigned mark_of(char character)
{
    return character == ',' ? MARK_COMMA : MARK_POINT;
}

static bool starts_with_thousands(const char *text)
{
    const char *mark = text + strspn(text, DIGITS);
    return *text != '0' && (*mark == '.' || *mark == ',') &&
           is_between_thousands(text, mark, mark + 1);
}

/* Reads 1.5, 1,5, 1,000.5 and 1.000,5. `mark` is the decimal one, or 0. */
static bool read_number(struct field field, const struct unit *units, struct quantity *quantity,
                        unsigned *mark)
{
    char *text = text_trim(field.text), *first = strpbrk(text, ".,");
    char *second = first ? strpbrk(first + 1, ".,") : NULL;
    if (second && *second != *first && starts_with_thousands(text)) {
        memmove(first, first + 1, strlen(first));
        first = second - 1;
    }
    *mark = first ? mark_of(*first) : 0;
    if (first)
        *first = '.';
    return quantity_parse(text, units, quantity);
}

static bool starts_as_number(const char *text)
{
    return is_digit(text[strspn(text, "+-.,")]);
}

/* As in "90 degree file", but not what programs write for a missing value. */
static bool is_word(const char *text)
{
    static const char *const missing[] = {"nan", "inf", "infinity", "null", "none"};
    for (size_t i = 0; i < COUNT_OF(missing); i++)
        if (text_same_word(text, missing[i]))
            return false;
    return strspn(text, LETTERS) >= 3;
}

/* Notes the frequency's mark as decimal or doubtful, unless it is known to part thousands. */
static void note_marks(struct correction_line *line, const char *hz_text, unsigned hz_mark)
{
    const char *first = strpbrk(hz_text, ".,");
    if (first && starts_with_thousands(hz_text) && !strpbrk(first + 1, ".,eEkK"))
        line->doubtful_mark = hz_mark;
    else
        line->decimal_marks |= hz_mark;
}

static void count_comma_fields(struct correction_line *line, const char *text, struct splitter rest)
{
    if (strchr(text, '"'))
        return;
    line->comma_fields = 2;
    for (struct field field; starts_as_number((field = next_field(&rest)).text);) {
        line->comma_fields++;
        line->decimal_marks |= strchr(field.text, '.') ? MARK_POINT : 0;
    }
}

bool correction_line_parse(const char *text, bool may_be_title, struct correction_line *line,
                           spectrad_error *error)
{
    text = text_skip_space(text);
    *line =
        (struct correction_line){.kind = text[strspn(text, " \t,;\"")] ? LINE_TEXT : LINE_BLANK};
    if (line->kind == LINE_BLANK || *text == ';' || *text == '%')
        return true;
    struct field plain = simplify(text);
    struct splitter splitter = {plain.text, has_other_separator(plain.text)};
    struct field hz_field = next_quantity(&splitter, hertz_units);
    struct field db_field = next_quantity(&splitter, level_units);
    struct quantity hz, db;
    unsigned hz_mark;
    bool has_hz = read_number(hz_field, hertz_units, &hz, &hz_mark);
    bool has_db = read_number(db_field, level_units, &db, &line->decimal_marks);

    if (has_hz && has_db) {
        line->kind = LINE_POINT;
        line->hz = quantity_value(hz);
        line->db = db.number;
        line->has_hz_unit = *hz.unit->suffix;
        note_marks(line, text_skip_space(hz_field.text), hz_mark);
        if (!splitter.keeps_commas)
            count_comma_fields(line, plain.text, splitter);
        return true;
    }
    bool starts_with_number = starts_as_number(hz_field.text);
    bool is_title = has_hz ? is_word(db_field.text) : !(starts_with_number && has_db);
    if (may_be_title ? is_title : !starts_with_number && !has_db)
        return true;
    return fail(error, SPECTRAD_ERROR_INVALID,
                "expected a frequency in Hz and a level in dB, such as \"1000 -0.5\", not \"%s\"; "
                "start a comment with * or #",
                text_excerpt(text).text);
}
