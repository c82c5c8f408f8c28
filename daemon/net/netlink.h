/* From version 4.2, libwebsockets watches the kernel's routes. At every change, such as a container
 * starting, it closes the connections that it takes for unroutable. That includes good ones: those
 * over a default route with no gateway, as VPNs and modems have. It has no option against this. */
#pragma once

#include <stdint.h>

/* Call it after making the context. `descriptors` is the process's limit on them. */
void netlink_stop_watching_routes(uint64_t descriptors);
