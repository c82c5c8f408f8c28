/* spectrad analyze, levels, transfer, image and array: one job, from files or a folder of
 * recordings to a file, without a daemon. */
#include "archive/sound/folder_scan.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/macros.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "compute/context.h"
#include "job/engines.h"
#include "job/sound/span_options.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* ---- A progress bar on standard error, if that is a terminal ---- */

struct progress_bar {
    bool has_terminal, is_drawn;
    int64_t started_ns, drawn_ns;
};

#define REDRAW_NS (100 * NS_PER_MS)

enum { MOST_CELLS = 40, TEXT_COLUMNS = 24 /* all of the line but its cells */ };

static struct progress_bar progress_bar_start(void)
{
    return (struct progress_bar){.has_terminal = isatty(STDERR_FILENO)};
}

/* A line that wraps cannot be drawn over. */
static int count_cells(void)
{
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0)
        return MOST_CELLS;
    return MAX(0, MIN(MOST_CELLS, size.ws_col - TEXT_COLUMNS - 1));
}

/* `user` is a struct progress_bar, and `share` runs from 0 to 1. */
static void progress_bar_show(void *user, double share)
{
    struct progress_bar *bar = user;
    int64_t now_ns = monotonic_ns();
    if (!bar->has_terminal || (bar->is_drawn && share < 1 && now_ns - bar->drawn_ns < REDRAW_NS))
        return;
    if (!bar->is_drawn)
        bar->started_ns = now_ns;
    bar->is_drawn = true;
    bar->drawn_ns = now_ns;

    char cells[MOST_CELLS + 1] = "", left[32] = "";
    int count = count_cells();
    memset(cells, '#', (size_t)(MIN(share, 1) * count));
    double elapsed_s = (double)(now_ns - bar->started_ns) / (double)NS_PER_S;
    if (elapsed_s >= 1 && share > 0) {
        long left_s = (long)MIN(elapsed_s * (1 - share) / share + 0.5, 1e6);
        snprintf(left, sizeof left, "%ld:%02ld left", left_s / 60, left_s % 60);
    }
    fprintf(stderr, "\r[%-*s] %3d%% %-16s", count, cells, (int)(100 * share), left);
}

/* Leaves the line as it was, for the shell or an error. */
static void progress_bar_erase(struct progress_bar *bar)
{
    if (bar->is_drawn)
        fprintf(stderr, "\r%*s\r", count_cells() + TEXT_COLUMNS, "");
    bar->is_drawn = false;
}

/* ---- From the command line to a job ---- */

struct extension {
    const char *ending, *format;
    const struct job_kind *kind; /* that makes this format, if the command's own does not */
};

struct offline_command {
    const struct job_kind *kind;
    const struct extension *extensions; /* ends with a NULL ending */
    const char *endings;                /* in words */
    bool takes_operation, has_format_option;
    bool may_edit_in_place, takes_folder;
};

struct offline_request {
    struct job_option *options; /* owns each name */
    size_t option_count;
    const char *paths[JOB_PART_COUNT];
    char *file_name; /* NULL for standard input */
    bool is_folder;
    struct time_zone *zone; /* of a folder; NULL for the machine's */
    struct job *job;
};

static bool add_option(struct offline_request *request, const char *name, size_t name_length,
                       const char *value, spectrad_error *error)
{
    char *copy = strndup(name, name_length);
    if (!copy)
        return fail_memory(error);
    request->options[request->option_count++] = (struct job_option){copy, value};
    return true;
}

static bool take_zone(struct offline_request *request, const char *name, spectrad_error *error)
{
    if (!request->is_folder)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "time_zone is for a folder of recordings; a file has no clock time");
    time_zone_close(&request->zone);
    request->zone = time_zone_open(name);
    return request->zone || !*name ||
           fail(error, SPECTRAD_ERROR_INVALID, "time_zone must be %s, not \"%s\"",
                option_time_zone.allowed, text_excerpt(name).text);
}

static bool take_word(struct offline_request *request, const char *word, spectrad_error *error)
{
    for (enum job_part part = JOB_PART_FILE + 1; part < JOB_PART_COUNT; part++) {
        const char *rest = text_after_prefix(word, job_part_names[part]);
        if (!rest || strncmp(rest, "=@", 2) != 0)
            continue;
        if (request->paths[part])
            return fail(error, SPECTRAD_ERROR_INVALID, "%s is given twice", job_part_names[part]);
        request->paths[part] = rest + 2;
        return true;
    }
    const char *zone = text_after_prefix(word, "time_zone=");
    if (zone)
        return take_zone(request, zone, error);
    const char *equals = strchr(word, '=');
    if (!equals)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "\"%s\" is not KEY=VALUE; there is one FILE, and OUT follows -o",
                    text_excerpt(word).text);
    return add_option(request, word, (size_t)(equals - word), equals + 1, error);
}

/* A name with no extension, such as "-" or /dev/stdout, leaves the format to the options. */
static bool take_format(struct offline_request *request, const struct offline_command *command,
                        const char *path, spectrad_error *error)
{
    const char *ending = strrchr(basename(path), '.');
    if (!ending)
        return true;
    const struct extension *known = command->extensions;
    while (known->ending && !text_same_word(known->ending, ending))
        known++;
    if (!known->ending)
        return fail(error, SPECTRAD_ERROR_INVALID, "OUT must end in %s, not \"%s\"",
                    command->endings, text_excerpt(ending).text);
    if (!command->has_format_option)
        return true;
    for (size_t i = 0; i < request->option_count; i++) {
        const struct job_option *option = &request->options[i];
        if (text_same_word(option->name, "format") && !text_same_word(option->value, known->format))
            return fail(error, SPECTRAD_ERROR_INVALID,
                        "format=%s contradicts OUT, which ends in %s",
                        text_excerpt(option->value).text, ending);
    }
    return add_option(request, "format", strlen("format"), known->format, error);
}

static const struct job_kind *choose_kind(const struct offline_request *request,
                                          const struct offline_command *command)
{
    const char *format = "";
    for (size_t i = 0; i < request->option_count; i++)
        if (text_same_word(request->options[i].name, "format"))
            format = request->options[i].value;
    for (const struct extension *known = command->extensions; known->ending; known++)
        if (known->kind && text_same_word(known->format, format))
            return known->kind;
    return command->kind;
}

/* A picture or an array may be edited in place, by giving FILE's own name as OUT. Any other way for
 * OUT to be an input is refused as a likely mistake. */
static bool check_output(const struct offline_request *request,
                         const struct offline_command *command, const char *output,
                         spectrad_error *error)
{
    for (enum job_part part = 0; part < JOB_PART_COUNT; part++) {
        const char *path = request->paths[part];
        if (!path || !files_are_same(path, output))
            continue;
        bool is_edit = command->may_edit_in_place && part == JOB_PART_FILE &&
                       strcmp(path, output) == 0 && strchr(basename(output), '.');
        if (!is_edit)
            return fail(error, SPECTRAD_ERROR_INVALID,
                        "OUT is the same file as %s, which the result would replace; give -o "
                        "another name",
                        strcmp(path, "-") == 0 ? "standard input" : path);
    }
    return true;
}

static bool read_request(struct offline_request *request, const struct offline_command *command,
                         const struct invocation *invocation, spectrad_error *error)
{
    /* FILE is no option, so its slot is free for the format that OUT implies. */
    request->options = calloc(invocation->operand_count, sizeof *request->options);
    if (!request->options)
        return fail_memory(error);
    size_t next = 0;
    const char *operation = command->takes_operation ? invocation->operands[next++] : "";
    const char *path = request->paths[JOB_PART_FILE] = invocation->operands[next++];
    if (strcmp(path, "-") != 0) {
        g_autofree char *whole = g_canonicalize_filename(path, NULL); /* "." has a name too */
        request->file_name = g_path_get_basename(whole);
        request->is_folder = command->takes_folder && path_is_folder(path);
    }
    for (; next < invocation->operand_count; next++)
        if (!take_word(request, invocation->operands[next], error))
            return false;
    if (!take_format(request, command, invocation->output, error))
        return false;
    request->job = job_create(choose_kind(request, command), operation, request->options,
                              request->option_count, error);
    if (!request->job)
        return false;
    for (enum job_part part = 0, found; part < JOB_PART_COUNT; part++)
        if (request->paths[part] &&
            !job_find_part(request->job, job_part_names[part], &found, error))
            return false;
    return check_output(request, command, invocation->output, error);
}

/* ---- Running it ---- */

/* A device that fails after the output has begun costs a fresh run, as it does in the daemon. */
static bool run_job(const struct job *job, const struct job_run *run, struct output_file *output,
                    struct job_result *result, spectrad_error *error)
{
    for (int tries = 1; !job_run(job, run, result, error); tries++)
        if (!run->control->was_cut_short || tries == JOB_MOST_TRIES || !output_file_restart(output))
            return false;
    return true;
}

/* The scan logs what it skips, and a line must not begin after the bar. */
static void show_scan(void *bar, double share)
{
    if (share < 1)
        progress_bar_show(bar, share);
    else
        progress_bar_erase(bar);
}

static bool scan_folder(const struct offline_request *request, struct sound_index *index,
                        struct progress_bar *bar, spectrad_error *error)
{
    const struct span_options *span = job_options(request->job); /* all sound jobs begin with it */
    struct scan_params params = {index, .probe = {request->zone, span->rate_hz}};
    if (!folder_scan_once(&params, show_scan, bar, error))
        return false;
    return sound_index_status(index).files > 0 ||
           fail(error, SPECTRAD_ERROR_INVALID,
                "%s holds no sound file with a time, in its metadata or as YYYYMMDD_HHMMSS in its "
                "name",
                request->paths[JOB_PART_FILE]);
}

static bool run_request(const struct offline_request *request, const struct invocation *invocation,
                        struct job_engines *engines, struct job_result *result,
                        spectrad_error *error)
{
    struct progress_bar bar = progress_bar_start();
    struct job_run run = {
        .engines = engines,
        .control = &(struct job_control){0},
        .settings = invocation->settings,
        .file_name = request->file_name,
        .time_zone = request->zone,
        .report = progress_bar_show,
        .user = &bar,
    };
    struct output_file output = {0};
    if (request->is_folder)
        run.folder = sound_index_create(request->paths[JOB_PART_FILE]);
    bool is_done = !run.folder || scan_folder(request, run.folder, &bar, error);
    for (size_t part = 0; part < JOB_PART_COUNT && is_done && !run.folder; part++) {
        if (request->paths[part]) {
            run.parts[part] = input_file_open(request->paths[part], error);
            is_done = run.parts[part] != NULL;
        }
    }
    if (is_done && output_file_open(&output, invocation->output, error)) {
        run.output = output.file;
        engines->budget = spectrad_budget_create(engines->settings->memory_bytes, error);
    }
    is_done = engines->budget && run_job(request->job, &run, &output, result, error) &&
              output_file_keep(&output, error);

    progress_bar_erase(&bar);
    output_file_close(&output);
    for (size_t part = 0; part < JOB_PART_COUNT; part++)
        if (run.parts[part])
            fclose(run.parts[part]);
    sound_index_destroy(&run.folder);
    return is_done;
}

static enum exit_status run_command(const struct offline_command *command,
                                    const struct invocation *invocation)
{
    struct job_engines engines = {
        .open = compute_open,
        .settings = &invocation->settings->compute,
        .recovery.user = "compute",
        .has_one_job = true,
    };
    job_engines_init(&engines);
    struct offline_request request = {0};
    struct job_result result = {0};
    spectrad_error error;
    enum exit_status status = EXIT_OK;
    if (!read_request(&request, command, invocation, &error))
        status = EXIT_USAGE;
    else if (!run_request(&request, invocation, &engines, &result, &error))
        status = error.code == SPECTRAD_ERROR_INVALID && result.blames_options ? EXIT_USAGE
                                                                               : EXIT_RUNTIME;
    if (status != EXIT_OK)
        log_error("%s", error.message);
    else if (*result.warning)
        log_warning("%s", result.warning);

    /* Returning from `main` would run the driver's destructors while the trial is inside it. */
    if (job_engines_is_in_trial(&engines))
        quick_exit((int)status);
    job_engines_close(&engines);
    spectrad_budget_destroy(&engines.budget);
    job_destroy(&request.job);
    for (size_t i = 0; i < request.option_count; i++)
        free((void *)request.options[i].name);
    free(request.options);
    g_free(request.file_name);
    time_zone_close(&request.zone);
    return status;
}

enum exit_status command_analyze(const struct invocation *invocation)
{
    static const struct extension extensions[] = {
        {".png", .format = "png"},
        {".npy", .format = "npy"},
        {".csv", .format = "csv"},
        {".json", .format = "json", .kind = &spectrum_jobs},
        {0},
    };
    const struct offline_command command = {
        &spectrogram_jobs,         extensions,           ".png, .npy, .csv or .json",
        .has_format_option = true, .takes_folder = true,
    };
    return run_command(&command, invocation);
}

enum exit_status command_levels(const struct invocation *invocation)
{
    static const struct extension extensions[] = {
        {".json", .format = "json"},
        {".csv", .format = "csv"},
        {".png", .format = "png"},
        {0},
    };
    const struct offline_command command = {&levels_jobs, extensions, ".json, .csv or .png",
                                            .has_format_option = true, .takes_folder = true};
    return run_command(&command, invocation);
}

enum exit_status command_transfer(const struct invocation *invocation)
{
    static const struct extension extensions[] = {
        {".json", .format = "json"},
        {".csv", .format = "csv"},
        {".png", .format = "png"},
        {".wav", .format = "wav"},
        {0},
    };
    const struct offline_command command = {&transfer_jobs, extensions, ".json, .csv, .png or .wav",
                                            .has_format_option = true, .takes_folder = true};
    return run_command(&command, invocation);
}

enum exit_status command_image(const struct invocation *invocation)
{
    static const struct extension extensions[] = {
        {".png", .format = "png"},
        {".jpg", .format = "jpeg"},
        {".jpeg", .format = "jpeg"},
        {".npy", .format = "npy"},
        {0},
    };
    const struct offline_command command = {
        &image_jobs,
        extensions,
        ".png, .jpg, .jpeg or .npy",
        .takes_operation = true,
        .may_edit_in_place = true,
        .has_format_option = true,
    };
    return run_command(&command, invocation);
}

enum exit_status command_array(const struct invocation *invocation)
{
    static const struct extension extensions[] = {{".npy", .format = "npy"}, {0}};
    const struct offline_command command = {&array_jobs, extensions, ".npy",
                                            .takes_operation = true, .may_edit_in_place = true};
    return run_command(&command, invocation);
}
