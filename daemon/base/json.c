#include "base/json.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *json_from_bytes(const char *bytes, size_t length)
{
    static const char replacement[] = {'\xEF', '\xBF', '\xBD'};
    char *valid = calloc(length + 1, sizeof replacement);
    if (!valid)
        return NULL;
    size_t written = 0;
    for (size_t at = 0; at < length;) {
        size_t taken = utf8_character_length(bytes + at, length - at);
        size_t given = taken ? taken : sizeof replacement;
        memcpy(valid + written, taken ? bytes + at : replacement, given);
        written += given;
        at += taken ? taken : 1;
    }
    json_t *string = json_stringn(valid, written);
    free(valid);
    return string;
}

json_t *json_from_text(const char *text)
{
    return text ? json_from_bytes(text, strlen(text)) : json_null();
}

json_t *json_from_number(double value)
{
    if (!isfinite(value))
        return json_null();
    bool is_whole = value == trunc(value) && fabs(value) <= 0x1p53;
    return is_whole ? json_integer((json_int_t)value) : json_real(value);
}

char *json_error_text(const char *message)
{
    json_t *object = json_pack("{s:o}", "error", json_from_text(message));
    char *text = object ? json_dumps(object, 0) : NULL;
    json_decref(object);
    return text;
}
