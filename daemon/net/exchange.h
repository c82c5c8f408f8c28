/* One HTTP request and its response, on the wire. A function that returns false wants the
 * connection closed; libwebsockets first sends what has been written. */
#pragma once

#include "net/request.h"
#include "net/response.h"
#include "net/service.h"

/* Of each write, and of libwebsockets' own buffer. */
#define EXCHANGE_CHUNK_BYTES 65536

/* Starts as all zeros. */
struct exchange {
    struct lws *wsi; /* NULL until the request has come */
    struct response response;
    size_t sent_bytes;
    enum body_kind body;
    bool body_has_ended;
    bool head_is_sent;
    bool is_last; /* on its connection */
};

bool exchange_begin(struct exchange *exchange, const struct service *service, struct lws *wsi);

/* For when the socket can take more, and when the request's body has ended. Either may finish the
 * exchange, which frees it. */
bool exchange_continue(struct exchange *exchange);
bool exchange_end_body(struct exchange *exchange);

/* Call it when the connection's timer fires. */
bool exchange_check_stall(struct exchange *exchange);

void exchange_clear(struct exchange *exchange);
