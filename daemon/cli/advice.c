#include "cli/advice.h"

#include "base/log.h"
#include "base/macros.h"
#include "settings/command_line.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A full-scale square wave reads 3 dBFS, and A-weighting adds up to 1.3 dB. The rest is room for a
 * correction, and for floats beyond full scale. */
#define LOUDEST_DBFS 20

static void advise_on_threshold(const struct rule_settings *rule,
                                const struct source_settings *source)
{
    const struct analysis_options *analysis = source->analysis;
    double above_db = rule->thresholds[RULE_ABOVE].db;
    if (rule->condition == RULE_ABOVE && analysis->calibration.count == 0 &&
        above_db > analysis->offset_db + LOUDEST_DBFS)
        log_warning("rule %s: above = %g is far over full scale, which is %g dBFS; for dB SPL, "
                    "give source %s a calibration",
                    rule->name, above_db, analysis->offset_db, source->name);
}

/* Looks where execvp would, if it were called in `folder`. */
static bool is_executable(const char *program, const char *folder)
{
    if (!strchr(program, '/')) {
        g_autofree char *found = g_find_program_in_path(program);
        return found != NULL;
    }
    char *path = path_absolute(program, folder);
    bool can_run = path && access(path, X_OK) == 0 && !path_is_folder(path);
    free(path);
    return can_run;
}

static void advise_on_command(const struct rule_settings *rule)
{
    CLEANUP(command_line_clear) struct command_line line = {0};
    spectrad_error error;
    if (rule->command.text && command_line_split(&line, rule->command.text, &error) &&
        !is_executable(line.words[0], rule->command.folder))
        log_warning("rule %s: its command will fail, since %s is missing or not executable",
                    rule->name, line.program);
}

void advise_on_rules(const struct settings *settings)
{
    for (size_t i = 0; i < settings->rule_count; i++) {
        const struct rule_settings *rule = &settings->rules[i];
        advise_on_threshold(rule, &settings->sources[rule->source_index]);
        advise_on_command(rule);
    }
}
