#include "base/settings_draft.h"

#include "base/address_types.h"
#include "base/analysis_table.h"
#include "base/error.h"
#include "base/ini.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_SOURCES = 4096, LONGEST_SOURCE_NAME = 200 };

struct reader {
    struct settings_draft *draft;
    struct draft_section *section; /* that keys go to; NULL before the first */
};

static struct draft_section *add_section(struct settings_draft *draft, enum section_id id,
                                         const char *name, spectrad_error *error)
{
    char *copy = strdup(name);
    struct draft_section *sections =
        copy ? reallocarray(draft->sections, draft->section_count + 1, sizeof *sections) : NULL;
    if (!sections) {
        free(copy);
        fail_memory(error);
        return NULL;
    }
    text_make_lower(copy);
    draft->sections = sections;
    sections[draft->section_count] = (struct draft_section){&section_kinds[id], .name = copy};
    return &sections[draft->section_count++];
}

static bool is_source_name(const char *name)
{
    size_t length = strlen(name);
    for (size_t at = 0, step; at < length; at += step) {
        step = utf8_character_length(name + at, length - at);
        if (step == 0)
            return false;
    }
    return length > 0 && length <= LONGEST_SOURCE_NAME && !text_has_control(name) &&
           !strchr(name, ']');
}

static struct draft_section *open_source(struct settings_draft *draft, const char *name,
                                         spectrad_error *error)
{
    for (size_t i = SECTION_SOURCE; i < draft->section_count; i++)
        if (text_same_word(draft->sections[i].name, name))
            return &draft->sections[i];
    if (!is_source_name(name))
        fail(error, SPECTRAD_ERROR_INVALID,
             "a source needs a name, as in [source.main]: 1 to %d bytes of UTF-8, with no ] and "
             "no control character",
             LONGEST_SOURCE_NAME);
    else if (draft->section_count - SECTION_SOURCE == MOST_SOURCES)
        fail(error, SPECTRAD_ERROR_LIMIT, "there may be at most %d sources", MOST_SOURCES);
    else
        return add_section(draft, SECTION_SOURCE, name, error);
    return NULL;
}

static struct draft_section *open_section(struct settings_draft *draft, const char *heading,
                                          spectrad_error *error)
{
    const char *rest = text_after_prefix(heading, section_kinds[SECTION_SOURCE].name);
    rest = rest ? text_skip_space(rest) : NULL;
    if (rest && (*rest == '.' || !*rest))
        return open_source(draft, text_skip_space(rest + (*rest == '.')), error);

    struct nearest_word nearest = {.word = heading};
    char known[128] = "";
    for (size_t id = 0; id < SECTION_SOURCE; id++) {
        if (text_same_word(heading, section_kinds[id].name))
            return &draft->sections[id];
        nearest_word_offer(&nearest, section_kinds[id].name);
        text_append(known, sizeof known, "%s, ", section_kinds[id].name);
    }
    nearest_word_offer(&nearest, "source.NAME");
    fail(error, SPECTRAD_ERROR_INVALID,
         "unknown section [%s]; the nearest is [%s] (known: %ssource.NAME)",
         text_excerpt(heading).text, rest ? "source.NAME" : nearest.best, known);
    return NULL;
}

static const struct option_row *find_key(const struct section_kind *kind, const char *key)
{
    const struct option_row *option = option_find(&kind->keys, key);
    return option || !kind->takes_analysis ? option : option_find(&analysis_table, key);
}

/* `kind` is NULL for a key that stands in no section. */
static bool fail_unknown_key(const struct section_kind *kind, const char *key,
                             spectrad_error *error)
{
    if (kind) {
        const struct option_table *tables[] = {&kind->keys, &analysis_table};
        option_fail_unknown(tables, kind->takes_analysis ? 2 : 1, "key", key, error);
    } else {
        fail(error, SPECTRAD_ERROR_INVALID, "\"%s\" stands before the first [SECTION]",
             text_excerpt(key).text);
    }
    for (size_t id = 0; error && id < SECTION_KIND_COUNT; id++) {
        if (find_key(&section_kinds[id], key)) {
            text_append(error->message, sizeof error->message, "; it belongs in [%s%s]",
                        section_kinds[id].name, id == SECTION_SOURCE ? ".NAME" : "");
            break;
        }
    }
    return false;
}

/* Done at once, so that the first mistake is the one reported, even if --set overrides it. */
static bool check_value(const struct option_row *option, const char *text, spectrad_error *error)
{
    union {
        struct settings settings;
        struct source_settings source;
        struct analysis_values analysis;
    } scratch;
    memset(&scratch, 0, sizeof scratch);
    bool is_valid = option_parse(option, text, "/", &scratch, error);
    option_table_clear(&(struct option_table){option, 1}, &scratch);
    return is_valid;
}

static struct assignment *find_assignment(const struct draft_section *section, const char *key)
{
    struct assignment *assignment = section->assignments;
    while (assignment && !text_same_word(assignment->option->name, key))
        assignment = assignment->next;
    return assignment;
}

const struct assignment *draft_section_find(const struct draft_section *section, const char *key)
{
    const struct assignment *assignment = find_assignment(section, key);
    return assignment && !text_is_blank(assignment->text) ? assignment : NULL;
}

/* Replaces an earlier value of the key. The caller notes the place in what this returns. */
static struct assignment *assign(struct reader *reader, const char *key, const char *text,
                                 spectrad_error *error)
{
    struct draft_section *section = reader->section;
    const struct option_row *option = section ? find_key(section->kind, key) : NULL;
    if (!option) {
        fail_unknown_key(section ? section->kind : NULL, key, error);
        return NULL;
    }
    if (!check_value(option, text, error))
        return NULL;
    struct assignment *assignment = find_assignment(section, key);
    char *copy = strdup(text);
    if (copy && !assignment && (assignment = calloc(1, sizeof *assignment))) {
        assignment->next = section->assignments;
        section->assignments = assignment;
    }
    if (!copy || !assignment) {
        free(copy);
        fail_memory(error);
        return NULL;
    }
    free(assignment->text);
    *assignment = (struct assignment){option, copy, .order = reader->draft->assignment_count++,
                                      .next = assignment->next};
    return assignment;
}

static bool on_section(void *user, char *name, spectrad_error *error)
{
    struct reader *reader = user;
    reader->section = open_section(reader->draft, name, error);
    if (reader->section)
        reader->section->is_in_file = true;
    return reader->section != NULL;
}

static bool on_entry(void *user, unsigned line, char *key, char *value, spectrad_error *error)
{
    struct reader *reader = user;
    const struct assignment *earlier =
        reader->section ? draft_section_find(reader->section, key) : NULL;
    if (earlier && strcmp(earlier->text, value) != 0)
        log_warning("%s:%u: %s is set again, which overrides line %u", reader->draft->path, line,
                    earlier->option->name, earlier->line);
    struct assignment *assignment = assign(reader, key, value, error);
    if (assignment)
        assignment->line = line;
    return assignment != NULL;
}

/* Leaves `path` NULL if no file is in the usual places. */
static bool find_file(char **path, spectrad_error *error)
{
    const char *config_home = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    bool has_config_home = config_home && *config_home;
    const char *const places[][2] = {
        {has_config_home ? config_home : home, has_config_home ? "" : "/.config"},
        {"/etc", ""},
    };
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char *candidate;
        if (!places[i][0])
            continue;
        if (asprintf(&candidate, "%s%s/spectrad/spectrad.conf", places[i][0], places[i][1]) < 0)
            return fail_memory(error);
        struct stat status;
        if (lstat(candidate, &status) == 0) { /* a broken link is reported, not passed over */
            *path = candidate;
            return true;
        }
        free(candidate);
    }
    return true;
}

static bool read_file(struct reader *reader, const char *path, spectrad_error *error)
{
    struct settings_draft *draft = reader->draft;
    if (path && !(draft->path = strdup(path)))
        return fail_memory(error);
    if (!path && !find_file(&draft->path, error))
        return false;
    if (!draft->path)
        return true;
    if (!ini_read(draft->path, &(struct ini_handler){on_section, on_entry, reader}, error))
        return false;
    draft->folder = path_folder(draft->path);
    return draft->folder ||
           fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot find the folder of %s", draft->path);
}

static struct assignment *assign_dotted(struct reader *reader, char *text, spectrad_error *error)
{
    char *value = text, *heading = strsep(&value, "="), *dot = strrchr(heading, '.');
    if (!value || !dot) {
        fail(error, SPECTRAD_ERROR_INVALID,
             "expected SECTION.KEY=VALUE, such as analysis.window_size=4096");
        return NULL;
    }
    *dot = '\0';
    reader->section = open_section(reader->draft, text_trim(heading), error);
    return reader->section ? assign(reader, text_trim(dot + 1), ini_unquote(value), error) : NULL;
}

static bool read_override(struct reader *reader, const char *argument, spectrad_error *error)
{
    char *copy = strdup(argument);
    if (!copy)
        return fail_memory(error);
    struct assignment *assignment = assign_dotted(reader, copy, error);
    free(copy);
    if (!assignment)
        return settings_draft_blame(reader->draft, &(struct assignment){.argument = argument},
                                    error);
    assignment->argument = argument;
    return true;
}

/* A misspelt name in --set would otherwise add a source that opens the microphone. */
static bool check_added_sources(const struct settings_draft *draft, spectrad_error *error)
{
    if (!draft->sections[SECTION_SOURCE].is_in_file)
        return true;
    for (size_t i = SECTION_SOURCE; i < draft->section_count; i++) {
        const struct draft_section *added = &draft->sections[i];
        if (added->is_in_file || draft_section_find(added, "input"))
            continue;
        struct nearest_word nearest = {.word = added->name};
        for (size_t j = SECTION_SOURCE; j < i; j++)
            nearest_word_offer(&nearest, draft->sections[j].name);
        fail(error, SPECTRAD_ERROR_INVALID,
             "%s has no source \"%s\"; the nearest is \"%s\", and a new source needs its input set",
             draft->path, added->name, nearest.best);
        return settings_draft_blame(draft, added->assignments, error);
    }
    return true;
}

static bool replace_first_input(struct reader *reader, const char *input, spectrad_error *error)
{
    const char *kind = strcmp(input, "-") == 0 ? "pipe:" : "file:";
    char *text;
    if (asprintf(&text, "%s%s", input_names_its_kind(input) ? "" : kind, input) < 0)
        return fail_memory(error);
    reader->section = &reader->draft->sections[SECTION_SOURCE];
    bool is_valid = assign(reader, "input", text, error) != NULL;
    free(text);
    return is_valid;
}

bool settings_draft_read(struct settings_draft *draft, const struct settings_origin *origin,
                         spectrad_error *error)
{
    *draft = (struct settings_draft){0};
    for (enum section_id id = 0; id < SECTION_SOURCE; id++)
        if (!add_section(draft, id, "", error))
            return false;
    struct reader reader = {.draft = draft};
    if (!read_file(&reader, origin->path, error))
        return false;
    for (size_t i = 0; i < origin->override_count; i++)
        if (!read_override(&reader, origin->overrides[i], error))
            return false;
    if (draft->section_count == SECTION_SOURCE && !open_source(draft, "main", error))
        return false;
    return check_added_sources(draft, error) &&
           (!origin->input || replace_first_input(&reader, origin->input, error));
}

void settings_draft_clear(struct settings_draft *draft)
{
    for (size_t i = 0; i < draft->section_count; i++) {
        for (struct assignment *next, *at = draft->sections[i].assignments; at; at = next) {
            next = at->next;
            free(at->text);
            free(at);
        }
        free(draft->sections[i].name);
    }
    free(draft->sections);
    free(draft->path);
    free(draft->folder);
    *draft = (struct settings_draft){0};
}

bool settings_draft_blame(const struct settings_draft *draft, const struct assignment *assignment,
                          spectrad_error *error)
{
    if (assignment && assignment->argument)
        return fail_within(error, "--set %s", text_excerpt(assignment->argument).text);
    if (assignment && assignment->line > 0)
        return fail_within(error, "%s:%u", draft->path, assignment->line);
    return false;
}
