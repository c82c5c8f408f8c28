/* spectrad check. By the time it runs, the settings themselves have been found valid. */
#include "api/credentials.h"
#include "base/log.h"
#include "cli/advice.h"
#include "cli/commands.h"
#include "mqtt/publishers.h"

#include <unistd.h>

enum exit_status command_check(const struct invocation *invocation)
{
    const struct settings *settings = invocation->settings;
    struct credentials credentials = {0};
    spectrad_error error;
    if (!publishers_check(settings, &error) ||
        !credentials_renew(&credentials, &settings->server, &error)) {
        log_error("%s", error.message);
        return EXIT_USAGE;
    }
    credentials_clear(&credentials);
    if (settings->path)
        log_info("%s is valid", settings->path);
    else
        log_info("there is no configuration file, so the defaults hold");

    /* Not an error: the configuration may be meant for another user or machine. */
    for (size_t i = 0; i < settings->source_count; i++) {
        const struct source_settings *source = &settings->sources[i];
        bool is_path = source->input.kind == INPUT_FILE || source->input.kind == INPUT_FOLDER;
        if (is_path && access(source->input.argument, R_OK) != 0)
            log_warning("source \"%s\": cannot read %s: %m", source->name, source->input.argument);
    }
    advise_on_rules(settings);
    if (settings_print(settings, stdout))
        return EXIT_OK;
    log_error("out of memory");
    return EXIT_RUNTIME;
}
