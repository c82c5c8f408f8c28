#include "audio/system.h"

#include "base/error.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct audio_system *audio_system_create(spectrad_error *error)
{
    struct audio_system *system = calloc(1, sizeof *system);
    if (!system) {
        fail_memory(error);
        return NULL;
    }
    system->references = 1;
    system->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (system->wake_fd >= 0)
        return system;
    fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot make an event descriptor");
    free(system);
    return NULL;
}

struct audio_system *audio_system_ref(struct audio_system *system)
{
    system->references++;
    return system;
}

void audio_system_unref(struct audio_system **system)
{
    if (*system && --(*system)->references == 0) {
        close((*system)->wake_fd);
        free(*system);
    }
    *system = NULL;
}

int audio_system_wake_fd(const struct audio_system *system)
{
    return system->wake_fd;
}
