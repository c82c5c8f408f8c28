#include "net/netlink.h"

#include <libwebsockets.h>
#include <linux/netlink.h>
#include <stdbool.h>
#include <sys/socket.h>

#ifdef LWS_WITH_NETLINK
static const bool has_route_watch = true;
#else
static const bool has_route_watch = false;
#endif

static bool is_route_watch(int fd, struct sockaddr_nl *address)
{
    int protocol;
    return getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}) == 0 &&
           address->nl_family == AF_NETLINK && address->nl_groups != 0 &&
           getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) == 0 &&
           protocol == NETLINK_ROUTE;
}

/* The library does not tell which socket it is, but nothing else in the process has one like it. */
void netlink_stop_watching_routes(uint64_t descriptors)
{
    for (int fd = 0; has_route_watch && (uint64_t)fd < descriptors; fd++) {
        struct sockaddr_nl address = {0};
        if (is_route_watch(fd, &address)) {
            address.nl_groups = 0;
            (void)bind(fd, (const struct sockaddr *)&address, sizeof address);
            return;
        }
    }
}
