#include "net/acceptor.h"

#include "base/clock.h"
#include "net/connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define PAUSE_NS (100 * NS_PER_MS)
#define ACCEPTS_PER_TURN 64 /* so that a rush of connections does not hold up frames */

/* With no limit on unsent bytes, the kernel hides many seconds of a stalled client's backlog. */
#define UNSENT_LIMIT_BYTES 4096

static void watch_listener(struct acceptor *acceptor, bool watch)
{
    for (size_t i = 0; i < acceptor->watch_count; i++)
        lws_rx_flow_control(acceptor->watches[i], watch);
}

/* A connection that cannot be accepted keeps its listener readable, so the loop would spin. */
static void pause_accepting(struct acceptor *acceptor, const char *cause)
{
    log_throttled(&acceptor->throttle, LOG_LEVEL_WARNING,
                  "new connections must wait, with %zu open: %s", acceptor->connections, cause);
    acceptor->paused_until_ns = monotonic_ns() + PAUSE_NS;
    watch_listener(acceptor, false);
}

static void adopt(struct acceptor *acceptor, int fd)
{
    const int yes = 1, unsent_limit = UNSENT_LIMIT_BYTES;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_limit, sizeof unsent_limit);

    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    struct lws *wsi = lws_adopt_socket_vhost(acceptor->vhost, fd); /* closes it on failure */
    if (!wsi) {
        free(connection);
        return;
    }
    lws_set_opaque_user_data(wsi, connection); /* also marks it as counted */
    acceptor->connections++;
}

void acceptor_accept(struct acceptor *acceptor, int listening_fd)
{
    if (acceptor->connections >= acceptor->max_connections) {
        pause_accepting(acceptor, "that is all that limits.clients and the open files allow");
        return;
    }
    for (int i = 0; i < ACCEPTS_PER_TURN && acceptor->connections < acceptor->max_connections;
         i++) {
        int fd = accept4(listening_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                pause_accepting(acceptor, "out of file descriptors or memory");
            return;
        }
        adopt(acceptor, fd);
    }
}

void acceptor_forget(struct acceptor *acceptor, struct lws *wsi)
{
    struct connection *connection = lws_get_opaque_user_data(wsi);
    if (connection)
        acceptor->connections--;
    free(connection);
    lws_set_opaque_user_data(wsi, NULL);
}

int64_t acceptor_tend(struct acceptor *acceptor)
{
    if (acceptor->paused_until_ns == 0)
        return -1;
    int64_t left_ns = acceptor->paused_until_ns - monotonic_ns();
    if (left_ns > 0)
        return left_ns;
    acceptor->paused_until_ns = 0;
    watch_listener(acceptor, true);
    return -1;
}
