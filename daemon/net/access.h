/* Who may ask. A web page must not reach the microphone through its visitor's browser, neither
 * from its own origin nor by pointing its own name at this machine (DNS rebinding). */
#pragma once

#include "base/settings.h"
#include "net/request.h"
#include "net/response.h"

/* Checks Host and Origin, and makes `response` the refusal if one fails. Adds the CORS headers
 * for a listed origin. */
bool access_check(const struct server_settings *settings, const struct request *request,
                  struct response *response);

/* For a route that analyses a source: refuses the options that would give away the sound itself
 * to the public. */
bool access_check_options(const struct server_settings *settings, const struct request *request,
                          struct response *response);

/* For a route that gives the sound itself. */
bool access_check_sound(const struct server_settings *settings, const struct request *request,
                        struct response *response);

/* Adds what a browser asks for before it sends a request from another origin. */
void access_answer_preflight(const struct request *request, unsigned methods,
                             struct response *response);
