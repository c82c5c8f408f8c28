/* Who may ask. A web page must not reach the microphone through its visitor's browser, neither
 * from its own origin nor by pointing its own name at this machine (DNS rebinding). */
#pragma once

#include "net/access/token.h"
#include "net/http/response.h"
#include "net/service.h"

#define HOST_MAX_BYTES 272 /* the longest name in the DNS, and a port */
#define ORIGIN_MAX_BYTES (HOST_MAX_BYTES + 32)

/* What a request says of its sender. A stream keeps it, to be checked again after a reload. */
struct caller {
    char host[HOST_MAX_BYTES], origin[ORIGIN_MAX_BYTES]; /* empty if absent */
    bool host_fits, origin_fits;
    bool is_tls;
    struct token header_token, query_token;
};

void caller_read(struct caller *caller, const struct request *request);

/* Returns 0 if the caller may in, and otherwise the HTTP status of the refusal in `error`. A NULL
 * `token` asks for none. */
unsigned access_judge(const struct caller *caller, const struct server_settings *settings,
                      const struct token *token, spectrad_error *error);

/* The same for a request: makes `response` the refusal, and adds the CORS headers for a listed
 * origin. */
bool access_check(const struct service *service, const struct request *request, bool needs_token,
                  struct response *response);

/* For a route that analyses a source: refuses the options that would give away the sound itself
 * to the public. */
bool access_check_options(const struct server_settings *settings, const struct request *request,
                          struct response *response);

/* For a route that gives the sound itself. */
bool access_check_sound(const struct server_settings *settings, const struct request *request,
                        struct response *response);

/* A browser sends one, with no token, before a request from another origin. */
bool access_is_preflight(const struct request *request);
void access_answer_preflight(const struct request *request, unsigned methods,
                             struct response *response);
