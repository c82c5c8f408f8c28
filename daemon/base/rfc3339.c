#include "base/rfc3339.h"

#include "base/text.h"

#include <math.h>
#include <string.h>
#include <time.h>

/* Each `take` moves `*text` past what it has read. */

static bool take_one_of(const char **text, const char *characters)
{
    if (!**text || !strchr(characters, **text))
        return false;
    ++*text;
    return true;
}

static bool take_number(const char **text, int digits, int most, int *number)
{
    for (*number = 0; digits > 0; digits--) {
        if (!text_is_digit(**text))
            return false;
        *number = 10 * *number + (*(*text)++ - '0');
    }
    return *number <= most;
}

static bool take_date(const char **text, time_t *midnight_s)
{
    int year, month, day;
    if (!take_number(text, 4, 9999, &year) || !take_one_of(text, "-") ||
        !take_number(text, 2, 12, &month) || !take_one_of(text, "-") ||
        !take_number(text, 2, 31, &day))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *midnight_s = timegm(&date);
    return date.tm_mon == month - 1 && date.tm_mday == day; /* it moves a day that does not exist */
}

static bool take_hours_and_minutes(const char **text, int *total_s)
{
    int hours, minutes;
    if (!take_number(text, 2, 23, &hours) || !take_one_of(text, ":") ||
        !take_number(text, 2, 59, &minutes))
        return false;
    *total_s = 3600 * hours + 60 * minutes;
    return true;
}

static bool take_seconds(const char **text, double *seconds)
{
    int whole;
    if (!take_number(text, 2, 60, &whole)) /* 60 is a leap second */
        return false;
    *seconds = whole;
    if (!take_one_of(text, "."))
        return true;
    const char *fraction = *text;
    for (double weight = 1; text_is_digit(**text); ++*text) {
        weight /= 10;
        *seconds += weight * (**text - '0');
    }
    return *text > fraction;
}

static bool take_zone(const char **text, int *ahead_s)
{
    *ahead_s = 0;
    if (take_one_of(text, "Zz"))
        return true;
    int sign = **text == '-' ? -1 : 1;
    if (!take_one_of(text, "+- ") || !take_hours_and_minutes(text, ahead_s))
        return false;
    *ahead_s *= sign;
    return true;
}

bool rfc3339_parse(const char *text, double *time_s)
{
    time_t midnight_s;
    int minute_s, ahead_s;
    double seconds;
    if (!take_date(&text, &midnight_s) || !take_one_of(&text, "Tt ") ||
        !take_hours_and_minutes(&text, &minute_s) || !take_one_of(&text, ":") ||
        !take_seconds(&text, &seconds) || !take_zone(&text, &ahead_s) || *text)
        return false;
    *time_s = (double)(midnight_s + minute_s - ahead_s) + seconds;
    return true;
}

struct rfc3339_text rfc3339_format(double time_s)
{
    double time_ms = round(time_s * 1000);
    time_t whole_s = (time_t)floor(time_ms / 1000);
    struct tm date = {0};
    gmtime_r(&whole_s, &date);
    struct rfc3339_text result = {""};
    text_append(result.text, sizeof result.text, "%04d-%02d-%02dT%02d:%02d:%02d.%03dZ",
                date.tm_year + 1900, date.tm_mon + 1, date.tm_mday, date.tm_hour, date.tm_min,
                date.tm_sec, (int)(time_ms - (double)whole_s * 1000));
    return result;
}
