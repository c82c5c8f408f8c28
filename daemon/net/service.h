/* The parts of the daemon that requests can reach. */
#pragma once

#include "stream/hub.h"

struct service {
    const struct settings *settings;
    struct hub *hub;
    struct source *const *sources; /* one for each of the settings' sources */
};
