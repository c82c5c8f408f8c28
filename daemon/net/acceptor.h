/* Takes new connections from the listener and hands them to libwebsockets. While there is no
 * room for more, they wait in the kernel's queue. */
#pragma once

#include "base/log.h"
#include "net/listener.h"

#include <libwebsockets.h>

struct acceptor {
    struct lws_vhost *vhost;
    struct lws *watches[LISTENER_MAX_SOCKETS];
    size_t watch_count;
    size_t connections, max_connections;
    int64_t paused_until_ns; /* 0 while accepting */
    struct log_throttle throttle;
};

/* Accepts what waits at a listening socket. */
void acceptor_accept(struct acceptor *acceptor, int listening_fd);

/* Call it for every handle that libwebsockets destroys. */
void acceptor_forget(struct acceptor *acceptor, struct lws *wsi);

/* Ends a pause that is over. Returns how long it may be left alone, or -1 for no limit. */
int64_t acceptor_tend(struct acceptor *acceptor);
