#include "net/access/greeting.h"

#include "net/http/request.h"

#include <ctype.h>
#include <string.h>

#define TLS_HANDSHAKE 0x16
#define TLS_RECORD_HEADER_BYTES 5
#define STATUS_HEAD_TOO_LARGE 431

static bool has_whole_record(const unsigned char *bytes, size_t length)
{
    if (length < TLS_RECORD_HEADER_BYTES)
        return false;
    size_t record_bytes = (size_t)bytes[3] << 8 | bytes[4];
    return length >= TLS_RECORD_HEADER_BYTES + record_bytes || length >= REQUEST_HEAD_MAX_BYTES;
}

static bool has_whole_head(const char *bytes, size_t length)
{
    return memmem(bytes, length, "\n\r\n", 3) || memmem(bytes, length, "\n\n", 2);
}

/* These take a whole head, so that a line break stops every search. */

static bool check_url(const char *url, struct response *response)
{
    if (url[0] != '/')
        return response_refuse(response, HTTP_STATUS_BAD_REQUEST,
                               "a request's URL must begin with /");
    for (const char *at = url; *at != ' ' && *at != '\n'; at++) {
        if (*at != '%')
            continue;
        if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
            return response_refuse(response, HTTP_STATUS_BAD_REQUEST,
                                   "in a URL, %% must be written as %%25, as in hop=25%%25");
        if (at[1] == '0' && at[2] == '0')
            return response_refuse(response, HTTP_STATUS_BAD_REQUEST, "a URL must not hold %%00");
    }
    return true;
}

static bool check_request_line(const char *line, struct response *response)
{
    size_t method_length = strcspn(line, " \n");
    if (line[method_length] == ' ' && method_is_known(line, method_length))
        return check_url(line + method_length + 1, response);
    struct method_list methods =
        method_list(METHOD_GET | METHOD_HEAD | METHOD_POST | METHOD_OPTIONS);
    response_add_header(response, "allow:", methods.text);
    return response_refuse(response, HTTP_STATUS_METHOD_NOT_ALLOWED,
                           "the request's method is unknown; this server takes %s", methods.text);
}

static bool check_protocol(char first_byte, bool expects_tls, struct response *response)
{
    return (first_byte == TLS_HANDSHAKE) == expects_tls ||
           response_refuse(response, HTTP_STATUS_BAD_REQUEST, "this port speaks %s",
                           expects_tls ? "TLS; use https:// or wss://"
                                       : "no TLS; use http:// or ws://");
}

enum greeting greeting_judge(const char *bytes, size_t length, bool expects_tls,
                             struct response *response)
{
    if (length == 0)
        return GREETING_PARTIAL;
    if (!check_protocol(bytes[0], expects_tls, response))
        return GREETING_REFUSED;
    if (expects_tls)
        return has_whole_record((const unsigned char *)bytes, length) ? GREETING_WHOLE
                                                                      : GREETING_PARTIAL;
    if (has_whole_head(bytes, length))
        return check_request_line(bytes, response) ? GREETING_WHOLE : GREETING_REFUSED;
    if (length < REQUEST_HEAD_MAX_BYTES)
        return GREETING_PARTIAL;
    response_refuse(response, STATUS_HEAD_TOO_LARGE,
                    "a request's URL and headers may have at most %d bytes",
                    REQUEST_HEAD_MAX_BYTES);
    return GREETING_REFUSED;
}
