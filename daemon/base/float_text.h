/* Floats as JSON numbers, many times faster than printf. */
#pragma once

#define FLOAT_TEXT_MAX 15 /* -1.23456789e-38 */

/* Writes up to nine digits, which read back as the same float, and no NUL. Returns the end.
 * JSON has no infinity, so the largest float stands in, and 0 for NaN. */
char *float_text(char *text, float value);
