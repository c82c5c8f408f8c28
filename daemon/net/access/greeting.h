/* The first bytes of a connection. libwebsockets answers some faults in a request's head by itself,
 * in HTML and with no cause, so they are found here first. */
#pragma once

#include "net/http/response.h"

enum greeting { GREETING_PARTIAL, GREETING_WHOLE, GREETING_REFUSED };

/* `bytes` has a NUL after its length. Whole is a request's head, or with TLS the first record. A
 * refusal is put in `response`. */
enum greeting greeting_judge(const char *bytes, size_t length, bool expects_tls,
                             struct response *response);
