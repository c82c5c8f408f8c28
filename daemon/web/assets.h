/* The viewer's files, which the build embeds in the program. */
#pragma once

#include <stddef.h>

struct web_asset {
    const char *path; /* as in a URL: "/index.html" */
    const char *content_type;
    const unsigned char *data;
    size_t length;
};

/* NULL if there is no such file. */
const struct web_asset *web_asset_find(const char *path);
