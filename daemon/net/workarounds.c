/* Fortified headers define recv inline, which would clash with the definition below. */
#undef _FORTIFY_SOURCE // NOLINT(clang-diagnostic-reserved-macro-identifier)

#include "net/workarounds.h"

#include "base/error.h"
#include "base/wipe.h"
#include "net/response.h"

#include <linux/netlink.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* ---- Handing over a head ---- */

#define SEEN_BY_LIBRARIES __attribute__((visibility("default")))

/* The head that the next read of one connection is to get. */
static _Thread_local struct offer {
    int fd;
    const SSL *tls;
    const char *head; /* NULL once it is taken */
    size_t length;
    void *copy; /* in libwebsockets' read buffer, which lasts as long as its context */
} offer;

static size_t take_offer(void *buffer)
{
    offer.copy = memcpy(buffer, offer.head, offer.length);
    offer.head = NULL;
    return offer.length;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved names
SEEN_BY_LIBRARIES ssize_t recv(int fd, void *buffer, size_t capacity, int flags)
{
    if (offer.head && !offer.tls && fd == offer.fd && capacity >= offer.length)
        return (ssize_t)take_offer(buffer);
    return recvfrom(fd, buffer, capacity, flags, NULL, NULL);
}

SEEN_BY_LIBRARIES int SSL_read(SSL *ssl, void *buf, int num)
{
    if (offer.head && ssl == offer.tls && (size_t)num >= offer.length)
        return (int)take_offer(buf);
    size_t bytes;
    if (SSL_read_ex(ssl, buf, (size_t)num, &bytes))
        return (int)bytes;
    return SSL_get_shutdown(ssl) & SSL_RECEIVED_SHUTDOWN ? 0 : -1;
}

bool handover_give(struct lws *wsi, const char *head, size_t length)
{
    int fd = lws_get_socket_fd(wsi);
    offer = (struct offer){fd, lws_get_ssl(wsi), head, length, NULL};
    lws_service_fd(lws_get_context(wsi), &(struct pollfd){fd, POLLIN, POLLIN});
    bool was_taken = offer.copy != NULL;
    /* The scrubber's zeros do not reach far enough into the buffer with libwebsockets 4.3. */
    if (was_taken)
        explicit_bzero(offer.copy, length);
    offer.head = NULL;
    return was_taken;
}

/* ---- Wiping requests from memory ---- */

static void *reallocate(void *block, size_t bytes, const char *purpose)
{
    (void)purpose;
    if (bytes > 0)
        return wipe_realloc(block, bytes);
    wipe_free(block);
    return NULL;
}

void scrubber_set_allocator(void)
{
    lws_set_allocator(reallocate);
}

bool scrubber_open(struct scrubber *scrubber, struct lws_vhost *vhost, spectrad_error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot make a descriptor for the server");
    scrubber->fd = ends[0];
    return lws_adopt_descriptor_vhost(vhost, LWS_ADOPT_SOCKET,
                                      (lws_sock_file_fd_type){.sockfd = ends[1]}, NULL, NULL) ||
           fail_memory(error);
}

void scrubber_poll(struct scrubber *scrubber)
{
    if (!scrubber->is_due)
        return;
    scrubber->is_due = false;
    wipe_stack();
    /* All sockets share one read buffer, whose address libwebsockets does not reveal. So it is sent
     * a buffer's worth of zeros to read. */
    static char zeros[HTTP_CHUNK_BYTES - LWS_PRE];
    send(scrubber->fd, zeros, sizeof zeros, MSG_NOSIGNAL);
}

void scrubber_close(struct scrubber *scrubber)
{
    if (scrubber->fd >= 0)
        close(scrubber->fd);
    scrubber->fd = -1;
}

/* ---- Ignoring changes of the kernel's routing table ---- */

static bool is_route_watch(int fd, struct sockaddr_nl *address)
{
    int protocol;
    return getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}) == 0 &&
           address->nl_family == AF_NETLINK && address->nl_groups != 0 &&
           getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) == 0 &&
           protocol == NETLINK_ROUTE;
}

/* Unsubscribes libwebsockets' netlink socket. The library does not tell which descriptor that is,
 * but nothing else in the process has a socket like it. */
void netlink_stop_watching_routes(uint64_t descriptors)
{
    for (int fd = 0; (uint64_t)fd < descriptors; fd++) {
        struct sockaddr_nl address = {0};
        if (is_route_watch(fd, &address)) {
            address.nl_groups = 0;
            (void)bind(fd, (const struct sockaddr *)&address, sizeof address);
            return;
        }
    }
}
