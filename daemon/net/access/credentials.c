#include "net/access/credentials.h"

bool credentials_renew(struct credentials *credentials, const struct server_settings *settings,
                       spectrad_error *error)
{
    struct credentials next;
    if (!token_read(&next.token, settings, error) ||
        !certificate_read(&next.certificate, settings, error))
        return false;
    credentials_clear(credentials);
    *credentials = next;
    return true;
}

void credentials_clear(struct credentials *credentials)
{
    certificate_clear(&credentials->certificate);
    *credentials = (struct credentials){0};
}
