#include "web/assets.h"

#include <string.h>

#include "base/macros.h"
#include "web_asset_table.h"

const struct web_asset *web_asset_find(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(web_assets); i++) {
        if (strcmp(web_assets[i].path, path) == 0)
            return &web_assets[i];
    }
    return NULL;
}
