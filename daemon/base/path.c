#include "base/path.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *join(const char *folder, const char *path)
{
    while (strncmp(path, "./", 2) == 0)
        path += 2;
    char *joined;
    return asprintf(&joined, "%s/%s", strcmp(folder, "/") ? folder : "", path) < 0 ? NULL : joined;
}

char *path_absolute(const char *path, const char *folder)
{
    if (*path == '/')
        return strdup(path);
    const char *home = getenv("HOME");
    if (strncmp(path, "~/", 2) == 0 && home && *home == '/')
        return join(home, path + 2);
    if (folder)
        return join(folder, path);
    char *working = getcwd(NULL, 0);
    char *joined = working ? join(working, path) : NULL;
    free(working);
    return joined;
}

char *path_folder(const char *path)
{
    char *copy = strdup(path);
    char *folder = copy ? realpath(dirname(copy), NULL) : NULL;
    free(copy);
    return folder;
}
