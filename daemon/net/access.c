#include "net/access.h"

#include "base/text.h"
#include "net/query.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#define HOST_MAX_BYTES 272 /* the longest name in the DNS, and a port */
#define ORIGIN_MAX_BYTES (HOST_MAX_BYTES + 32)

/* Part of a string. */
struct span {
    const char *text;
    size_t length;
};

static bool spans_match(struct span a, struct span b)
{
    return a.length == b.length && strncasecmp(a.text, b.text, a.length) == 0;
}

static struct span whole(const char *text)
{
    return (struct span){text, strlen(text)};
}

static struct span without_suffix(struct span span, const char *suffix)
{
    size_t length = strlen(suffix);
    if (span.length > length && memcmp(span.text + span.length - length, suffix, length) == 0)
        span.length -= length;
    return span;
}

/* NAME[.][:PORT] gives NAME. */
static struct span host_name(const char *host)
{
    struct span name = whole(host);
    const char *colon = strrchr(host, ':');
    if (colon && colon[1 + strspn(colon + 1, "0123456789")] == '\0')
        name.length = (size_t)(colon - host);
    return without_suffix(name, ".");
}

static bool is_ip_address(struct span name)
{
    bool in_brackets = name.length > 2 && name.text[0] == '[' && name.text[name.length - 1] == ']';
    if (in_brackets)
        name = (struct span){name.text + 1, name.length - 2};
    char text[HOST_MAX_BYTES];
    snprintf(text, sizeof text, "%.*s", (int)name.length, name.text);
    struct in6_addr address;
    return inet_pton(in_brackets ? AF_INET6 : AF_INET, text, &address) == 1;
}

static bool host_is_allowed(const struct server_settings *settings, const char *host)
{
    /* Browsers always send a Host; a load balancer's health check may not. */
    if (settings->is_public || host[0] == '\0')
        return true;
    struct span name = host_name(host);
    for (size_t i = 0; i < settings->hosts.count; i++)
        if (spans_match(name, host_name(settings->hosts.items[i])))
            return true;
    return spans_match(name, whole("localhost")) || is_ip_address(name);
}

static bool origin_is_own(const struct request *request, const char *origin, const char *host)
{
    bool is_tls = lws_is_ssl(request->wsi);
    const char *default_port = is_tls ? ":443" : ":80";
    const char *authority = text_after_prefix(origin, is_tls ? "https://" : "http://");
    return authority && host[0] != '\0' &&
           spans_match(without_suffix(whole(authority), default_port),
                       without_suffix(whole(host), default_port));
}

static bool origin_is_listed(const struct server_settings *settings, const char *origin)
{
    for (size_t i = 0; i < settings->origins.count; i++)
        if (text_same_word(origin, settings->origins.items[i]))
            return true;
    return false;
}

static bool check_origin(const struct server_settings *settings, const struct request *request,
                         const char *host, struct response *response)
{
    char origin[ORIGIN_MAX_BYTES];
    if (!request_header(request, WSI_TOKEN_ORIGIN, origin, sizeof origin))
        return response_refuse(response, HTTP_STATUS_FORBIDDEN,
                               "the Origin header is too long to be an origin");
    if (origin[0] == '\0')
        return true;
    if (origin_is_listed(settings, origin)) {
        response_add_header(response, "access-control-allow-origin:", origin);
        response_add_header(response, "access-control-expose-headers:",
                            "Spectrad-Sample, Spectrad-Time, Spectrad-Step, Retry-After");
        return true;
    }
    return origin_is_own(request, origin, host) ||
           response_refuse(response, HTTP_STATUS_FORBIDDEN,
                           "the Origin \"%s\" may not call this server; list it in server.origins "
                           "to allow that",
                           origin);
}

bool access_check(const struct server_settings *settings, const struct request *request,
                  struct response *response)
{
    response_add_header(response, "vary:", "Origin");
    char host[HOST_MAX_BYTES];
    if (!request_header(request, WSI_TOKEN_HOST, host, sizeof host))
        return response_refuse(response, HTTP_STATUS_FORBIDDEN,
                               "the Host header is too long to be a host name");
    if (!host_is_allowed(settings, host))
        return response_refuse(response, HTTP_STATUS_FORBIDDEN,
                               "this server does not answer to the Host \"%s\"; use localhost or "
                               "an IP address, or list the name in server.hosts",
                               host);
    return check_origin(settings, request, host, response);
}

bool access_check_options(const struct server_settings *settings, const struct request *request,
                          struct response *response)
{
    if (!settings->is_public)
        return true;
    struct query query = {.request = request};
    for (struct query_option option; query_next(&query, &option);)
        if (text_same_word(option.name, "unit") && text_same_word(option.value, "complex"))
            return response_refuse(response, HTTP_STATUS_FORBIDDEN,
                                   "unit=complex gives the sound itself, so a public server "
                                   "refuses it; use dbfs, psd or amplitude");
    return true;
}

bool access_check_sound(const struct server_settings *settings, const struct request *request,
                        struct response *response)
{
    return !settings->is_public ||
           response_refuse(response, HTTP_STATUS_FORBIDDEN,
                           "%s gives the sound itself, so a server with public = true refuses it",
                           request->path);
}

void access_answer_preflight(const struct request *request, unsigned methods,
                             struct response *response)
{
    if (!request_has_header(request, WSI_TOKEN_ORIGIN))
        return;
    response_add_header(response, "access-control-allow-methods:", method_list(methods).text);
    response_add_header(response, "access-control-allow-headers:", "Authorization, Content-Type");
    response_add_header(response, "access-control-max-age:", "600");
}
