#include "net/access/tls.h"

#include "base/error.h"
#include "base/log.h"

#include <openssl/err.h>
#include <string.h>

/* For TLS 1.2, those with forward secrecy and authenticated encryption; 1.3 has no others. */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

/* OpenSSL would ask at the terminal. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's */
static int give_no_passphrase(char *buffer, int capacity, int is_for_writing, void *was_asked)
{
    (void)buffer, (void)capacity, (void)is_for_writing;
    *(bool *)was_asked = true;
    return -1;
}

static bool fail_file(const char *key, const char *path, const char *contents,
                      spectrad_error *error)
{
    unsigned long cause = ERR_peek_error();
    if (ERR_GET_LIB(cause) == ERR_LIB_SYS)
        return fail(error, SPECTRAD_ERROR_INVALID, "server.%s: cannot read %s: %s", key, path,
                    strerror(ERR_GET_REASON(cause)));
    const char *reason = ERR_reason_error_string(cause);
    return fail(error, SPECTRAD_ERROR_INVALID, "server.%s: %s holds no usable %s in PEM form (%s)",
                key, path, contents, reason ? reason : "unknown cause");
}

/* The key goes first: OpenSSL then drops one that does not fit, which the last check finds. */
static bool load_files(SSL_CTX *holder, const struct server_settings *settings,
                       spectrad_error *error)
{
    bool needs_passphrase = false;
    SSL_CTX_set_default_passwd_cb(holder, give_no_passphrase);
    SSL_CTX_set_default_passwd_cb_userdata(holder, &needs_passphrase);
    bool has_key =
        SSL_CTX_use_PrivateKey_file(holder, settings->tls_key_path, SSL_FILETYPE_PEM) > 0;
    bool has_both =
        has_key && SSL_CTX_use_certificate_chain_file(holder, settings->tls_cert_path) > 0;
    SSL_CTX_set_default_passwd_cb_userdata(holder, NULL);

    if (!has_key && needs_passphrase)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "server.tls_key: %s needs a passphrase; `openssl pkey` writes a copy without",
                    settings->tls_key_path);
    if (!has_key)
        return fail_file("tls_key", settings->tls_key_path, "private key", error);
    if (!has_both)
        return fail_file("tls_cert", settings->tls_cert_path, "certificate", error);
    return SSL_CTX_check_private_key(holder) > 0 ||
           fail(error, SPECTRAD_ERROR_INVALID,
                "server.tls_key: %s is not the key of the first certificate in %s",
                settings->tls_key_path, settings->tls_cert_path);
}

bool certificate_read(struct certificate *certificate, const struct server_settings *settings,
                      spectrad_error *error)
{
    *certificate = (struct certificate){0};
    if (!server_has_tls(settings))
        return true;
    ERR_clear_error();
    certificate->holder = SSL_CTX_new(TLS_server_method());
    bool is_read =
        certificate->holder ? load_files(certificate->holder, settings, error) : fail_memory(error);
    ERR_clear_error(); /* or it would be taken for a connection's */
    if (!is_read) {
        certificate_clear(certificate);
        return false;
    }
    /* Not an error: a machine with no battery may not know the date yet. */
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(certificate->holder))) <
        0)
        log_warning("the certificate in %s has expired, so clients will refuse it",
                    settings->tls_cert_path);
    return true;
}

void certificate_clear(struct certificate *certificate)
{
    SSL_CTX_free(certificate->holder);
    certificate->holder = NULL;
}

static int present_certificate(SSL *connection, void *certificate)
{
    SSL_CTX *holder = ((struct certificate *)certificate)->holder;
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(holder, &chain);
    return SSL_use_cert_and_key(connection, SSL_CTX_get0_certificate(holder),
                                SSL_CTX_get0_privatekey(holder), chain, 1);
}

bool tls_configure(SSL_CTX *context, struct certificate *certificate)
{
    SSL_CTX_set_cert_cb(context, present_certificate, certificate);
    /* No session is resumed: the tickets' key would open a year of them, and outlive renewals. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return SSL_CTX_set_num_tickets(context, 0) > 0 &&
           SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) > 0 &&
           SSL_CTX_set_cipher_list(context, CIPHERS) > 0;
}
