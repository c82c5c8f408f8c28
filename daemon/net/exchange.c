#include "net/exchange.h"

#include "base/macros.h"
#include "net/routes.h"

#include <string.h>

#define RESPONSE_HEAD_MAX_BYTES 4096

/* How long a client may take nothing. libwebsockets' own 5 s are for the whole response. */
#define STALL_TIMEOUT_S 30

/* How long a refused client may go on sending, or has to read its answer. */
#define LINGER_S 2

/* After how long a response counts as stalled, and how often it is then looked at. */
#define STALL_US 1000000
#define PAUSE_US 50000

struct head_writer {
    struct lws *wsi;
    unsigned char *next, *end;
};

static bool put_header(struct head_writer *head, const char *name, const char *value)
{
    return lws_add_http_header_by_name(head->wsi, (const unsigned char *)name,
                                       (const unsigned char *)value, (int)strlen(value),
                                       &head->next, head->end) == 0;
}

static bool put_content_headers(struct head_writer *head, const struct response *response)
{
    char length[24];
    snprintf(length, sizeof length, "%zu", response->body_bytes);
    return put_header(head, "content-type:", response->content_type) &&
           put_header(head, "content-length:", length) &&
           put_header(head, "x-content-type-options:", "nosniff") &&
           put_header(head, "cache-control:", "no-store");
}

static bool write_head(const struct exchange *exchange)
{
    const struct response *response = &exchange->response;
    unsigned char buffer[LWS_PRE + RESPONSE_HEAD_MAX_BYTES];
    struct head_writer head = {exchange->wsi, buffer + LWS_PRE, buffer + sizeof buffer};

    bool fits = lws_add_http_header_status(head.wsi, response->status, &head.next, head.end) == 0;
    if (response->content_type)
        fits = fits && put_content_headers(&head, response);
    for (size_t i = 0; i < response->header_count; i++)
        fits = fits && put_header(&head, response->headers[i].name, response->headers[i].value);
    fits = fits && put_header(&head, "connection:", exchange->is_last ? "close" : "keep-alive");
    return fits &&
           lws_finalize_write_http_header(head.wsi, buffer + LWS_PRE, &head.next, head.end) == 0;
}

static bool response_is_sent(const struct exchange *exchange)
{
    return exchange->head_is_sent && exchange->sent_bytes == exchange->response.body_bytes;
}

static bool write_chunk(struct exchange *exchange)
{
    const struct response *response = &exchange->response;
    unsigned char buffer[LWS_PRE + EXCHANGE_CHUNK_BYTES];
    size_t length = MIN(response->body_bytes - exchange->sent_bytes, EXCHANGE_CHUNK_BYTES);
    memcpy(buffer + LWS_PRE, response->body + exchange->sent_bytes, length);
    exchange->sent_bytes += length;
    return lws_write(exchange->wsi, buffer + LWS_PRE, length,
                     response_is_sent(exchange) ? LWS_WRITE_HTTP_FINAL : LWS_WRITE_HTTP) >= 0;
}

/* Writes the head and a chunk, as far as they are left, and asks to be called again. */
static bool write_more(struct exchange *exchange)
{
    if (!exchange->head_is_sent && !write_head(exchange))
        return false;
    exchange->head_is_sent = true;
    if (!response_is_sent(exchange) && !write_chunk(exchange))
        return false;
    lws_set_timeout(exchange->wsi, PENDING_TIMEOUT_HTTP_CONTENT, STALL_TIMEOUT_S);
    lws_callback_on_writable(exchange->wsi);
    lws_set_timer_usecs(exchange->wsi, STALL_US);
    return true;
}

/* Whether libwebsockets holds input that it has read and not yet parsed. It does not say of which
 * connection, so the answer may be a false alarm. */
static bool input_is_set_aside(struct lws *wsi)
{
    return lws_service_adjust_timeout(lws_get_context(wsi), 1, 0) == 0;
}

bool exchange_check_stall(struct exchange *exchange)
{
    struct lws *wsi = exchange->wsi;
    if (!wsi)
        return true;
    if (!exchange->head_is_sent) {
        exchange->is_last = true;
        return write_more(exchange);
    }
    /* Input that waits behind a stalled response makes the loop spin, unless reading is paused. But
     * while it is paused, libwebsockets does not report room to write, so a timer looks for that.
     */
    bool is_stalled = lws_send_pipe_choked(wsi);
    if (is_stalled)
        lws_set_timer_usecs(wsi, PAUSE_US);
    lws_rx_flow_control(wsi, !is_stalled);
    return true;
}

static bool client_wants_to_keep_alive(const struct request *request)
{
    if (request_header_is(request, WSI_TOKEN_HTTP, "HTTP/1.1"))
        return !request_header_is(request, WSI_TOKEN_CONNECTION, "close");
    return request_header_is(request, WSI_TOKEN_CONNECTION, "keep-alive");
}

/* Whether we can tell where the next request starts. A client that waits for "100 Continue" and
 * gets the final answer instead may send its body or leave it out. */
static bool request_has_known_end(const struct request *request)
{
    return request->body == BODY_NONE ||
           (request->body == BODY_COUNTED && !request_has_header(request, WSI_TOKEN_HTTP_EXPECT));
}

bool exchange_begin(struct exchange *exchange, const struct service *service, struct lws *wsi)
{
    struct request request;
    if (!request_read(&request, wsi))
        return false;
    /* libwebsockets takes the head of a pipelined request for the start of its body, and then
     * loops for ever or reads freed memory. A false alarm costs no more than the keep-alive. */
    bool must_hang_up = request.body != BODY_NONE && input_is_set_aside(wsi);
    *exchange = (struct exchange){
        .wsi = wsi,
        .body = request.body,
        .is_last = must_hang_up || !request_has_known_end(&request) ||
                   !client_wants_to_keep_alive(&request),
    };
    routes_answer(service, &request, &exchange->response);
    if (request.method == METHOD_HEAD)
        exchange->sent_bytes = exchange->response.body_bytes;
    if (exchange->response.failed)
        return false;
    if (request.body == BODY_COUNTED && !exchange->is_last) {
        /* An early answer would let the next request arrive with this body's tail, as if it were
         * pipelined. So it waits for the body, but not for long. */
        lws_set_timer_usecs(wsi, STALL_US);
        return true;
    }
    if (!write_more(exchange))
        return false;

    /* For a method that has no body as a rule, libwebsockets would leave the chunks unread. */
    if (request.body != BODY_NONE && request.body != BODY_COUNTED)
        must_hang_up |= !(request.method & (METHOD_POST | METHOD_PUT | METHOD_PATCH));
    while (must_hang_up && !response_is_sent(exchange))
        if (!write_chunk(exchange))
            return false;
    return !must_hang_up;
}

/* Hanging up on a client that is still sending would give it a broken pipe, not its answer. */
static bool finish_after_body(struct exchange *exchange)
{
    bool is_coming = exchange->body == BODY_COUNTED || exchange->body == BODY_CHUNKED;
    if (!is_coming || exchange->body_has_ended)
        return !exchange->is_last && lws_http_transaction_completed(exchange->wsi) == 0;
    if (exchange->is_last)
        lws_set_timeout(exchange->wsi, PENDING_TIMEOUT_HTTP_CONTENT, LINGER_S);
    return true;
}

bool exchange_continue(struct exchange *exchange)
{
    if (!exchange->head_is_sent && !exchange->body_has_ended)
        return true; /* libwebsockets also calls unasked, and between requests */
    if (response_is_sent(exchange))
        return finish_after_body(exchange);
    if (!write_more(exchange))
        return false;
    /* After a body, the next request would be taken for more of it, so that cannot wait a turn. */
    return exchange->body == BODY_NONE || !response_is_sent(exchange) ||
           finish_after_body(exchange);
}

bool exchange_end_body(struct exchange *exchange)
{
    /* With a request pipelined behind a body, libwebsockets reports the body's end for ever. */
    if (!exchange->wsi || exchange->body_has_ended)
        return false;
    exchange->body_has_ended = true;
    return exchange->body == BODY_NONE || exchange_continue(exchange);
}

void exchange_clear(struct exchange *exchange)
{
    response_clear(&exchange->response);
    *exchange = (struct exchange){0};
}
