/* The program's entry: parses the command line, loads the settings and runs one command. */
#include "audio/inputs/capture.h"
#include "base/command_supervisor.h"
#include "base/error.h"
#include "base/log.h"
#include "base/macros.h"
#include "base/text.h"
#include "cli/commands.h"
#include "job/job.h"
#include "settings/address_types.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct command {
    const char *name;
    enum exit_status (*run)(const struct invocation *invocation);
    const char *summary;
    bool takes_input, takes_rows, takes_json;
    bool takes_operation;
    const struct job_kind *jobs, *other_jobs; /* the kinds of job that it runs */
};

struct arguments {
    const struct command *command;
    bool names_command; /* false when the default one runs */
    bool wants_help, wants_version;
    struct invocation invocation; /* without its settings */
};

/* The first one is the default. */
static const struct command commands[] = {
    {"serve", command_serve, .summary = "run the daemon in the foreground", .takes_input = true},
    {"check", command_check,
     .summary = "validate the configuration and print it as it takes effect"},
    {"devices", command_devices, .summary = "list audio inputs and compute devices",
     .takes_json = true},
    {"analyze", command_analyze,
     .summary = "make a spectrogram (.png .npy .csv) or a spectrum (.json) of an audio file",
     .jobs = &spectrogram_jobs, .other_jobs = &spectrum_jobs},
    {"levels", command_levels,
     .summary = "measure the sound levels and the loudness of an audio file", .jobs = &levels_jobs},
    {"transfer", command_transfer,
     .summary = "compare an audio file's channels: transfer function, delay, impulse response",
     .jobs = &transfer_jobs},
    {"image", command_image,
     .summary = "transform, resample or filter a picture or a 2-D npy array",
     .takes_operation = true, .jobs = &image_jobs},
    {"array", command_array, .summary = "take the Fourier transform of an npy array",
     .takes_operation = true, .jobs = &array_jobs},
    {"bench", command_bench, .summary = "measure the speed of this machine", .takes_rows = true,
     .takes_json = true},
};

/* ---- Parsing ---- */

enum { FLAG_OPERAND = 1, FLAG_SET = 256, FLAG_JSON, FLAG_VERSION };

/* A plain word that names no file is more likely a misspelt command than an INPUT. */
static bool check_input(const struct arguments *arguments, spectrad_error *error)
{
    const char *input = arguments->invocation.origin.input;
    if (!input || input_names_its_kind(input) || strcmp(input, "-") == 0 ||
        access(input, F_OK) == 0)
        return true;
    if (arguments->names_command || strpbrk(input, "./:"))
        return fail_errno(
            error, SPECTRAD_ERROR_NOT_FOUND,
            "INPUT must be an audio file, a folder of them, device:NAME, file:PATH, folder:PATH, "
            "pipe:PATH, command:ARGS or demo, not \"%s\"",
            input);
    struct nearest_word nearest = {.word = input};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        nearest_word_offer(&nearest, commands[i].name);
    if (!nearest_word_is_close(&nearest))
        return fail(error, SPECTRAD_ERROR_NOT_FOUND, "\"%s\" is neither a command nor a file",
                    text_excerpt(input).text);
    return fail(error, SPECTRAD_ERROR_NOT_FOUND,
                "\"%s\" is neither a command nor a file; the nearest command is \"%s\"",
                text_excerpt(input).text, nearest.best);
}

/* Only the commands on files take a bare KEY=VALUE. */
static bool looks_like_setting(const char *word)
{
    return word[strcspn(word, "=:/")] == '=' && access(word, F_OK) != 0;
}

static bool take_operand(struct arguments *arguments, const char *word, spectrad_error *error)
{
    struct settings_origin *origin = &arguments->invocation.origin;
    for (size_t i = 0; i < COUNT_OF(commands) && !arguments->names_command && !origin->input; i++) {
        if (strcmp(word, commands[i].name) == 0) {
            arguments->command = &commands[i];
            arguments->names_command = true;
            return true;
        }
    }
    if (arguments->command->jobs) {
        arguments->invocation.operands[arguments->invocation.operand_count++] = word;
        return true;
    }
    if (!check_input(arguments, error))
        return false;
    if (looks_like_setting(word))
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "%s does not take \"%s\"; to set a key, write --set SECTION.KEY=VALUE",
                    arguments->command->name, text_excerpt(word).text);
    if (arguments->command->takes_rows && !arguments->invocation.rows) {
        arguments->invocation.rows = word;
        return true;
    }
    if (origin->input || !arguments->command->takes_input)
        return fail(error, SPECTRAD_ERROR_INVALID, "%s takes %s, so \"%s\" is one too many",
                    arguments->command->name,
                    arguments->command->takes_input  ? "one INPUT"
                    : arguments->command->takes_rows ? "one pattern of ROWS"
                                                     : "no argument",
                    text_excerpt(word).text);
    origin->input = word;
    return true;
}

static bool check_job(const struct arguments *arguments, spectrad_error *error)
{
    const struct invocation *invocation = &arguments->invocation;
    const char *name = arguments->command->name;
    if (!arguments->command->jobs)
        return !invocation->output ||
               fail(error, SPECTRAD_ERROR_INVALID, "%s does not take -o", name);
    bool takes_operation = arguments->command->takes_operation;
    if (invocation->operand_count < (takes_operation ? 2 : 1))
        return fail(error, SPECTRAD_ERROR_INVALID, "%s needs %sFILE -o OUT", name,
                    takes_operation ? "OP " : "");
    return invocation->output || fail(error, SPECTRAD_ERROR_INVALID, "%s needs -o OUT", name);
}

static bool take_flag(struct arguments *arguments, int flag, const char *word,
                      const char **overrides, spectrad_error *error)
{
    struct settings_origin *origin = &arguments->invocation.origin;
    switch (flag) {
    case FLAG_OPERAND:
        return take_operand(arguments, optarg, error);
    case 'c':
        if (origin->path)
            return fail(error, SPECTRAD_ERROR_INVALID, "-c may be given only once");
        origin->path = optarg;
        return true;
    case 'o':
        if (arguments->invocation.output)
            return fail(error, SPECTRAD_ERROR_INVALID, "-o may be given only once");
        arguments->invocation.output = optarg;
        return true;
    case FLAG_SET:
        overrides[origin->override_count++] = optarg;
        return true;
    case FLAG_JSON:
        arguments->invocation.json = true;
        return true;
    case 'h':
        arguments->wants_help = true;
        return true;
    case FLAG_VERSION:
        arguments->wants_version = true;
        return true;
    case ':':
        return fail(error, SPECTRAD_ERROR_INVALID, "%s needs %s after it", word,
                    optopt == FLAG_SET ? "SECTION.KEY=VALUE" : "a FILE");
    default:
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "unknown flag \"%s\"; a key is set with --set SECTION.KEY=VALUE",
                    text_excerpt(word).text);
    }
}

/* The result points into `argv`. Clear it afterwards, after a failure too. */
static bool arguments_parse(struct arguments *arguments, int argc, char **argv,
                            spectrad_error *error)
{
    static const struct option flags[] = {
        {"set", required_argument, NULL, FLAG_SET},
        {"json", no_argument, NULL, FLAG_JSON},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, FLAG_VERSION},
        {0},
    };
    const char **overrides = calloc((size_t)argc + 1, sizeof *overrides);
    *arguments = (struct arguments){.command = commands, .invocation.origin.overrides = overrides};
    arguments->invocation.operands = calloc((size_t)argc + 1, sizeof(const char *));
    if (!overrides || !arguments->invocation.operands)
        return fail_memory(error);

    /* "-" keeps operands in their place among the flags, and ":" leaves the messages to us. */
    for (int at = 1, flag; (flag = getopt_long(argc, argv, "-:c:o:h", flags, NULL)) != -1;
         at = optind)
        if (!take_flag(arguments, flag, argv[at], overrides, error))
            return false;
    for (int at = optind; at < argc; at++)
        if (!take_operand(arguments, argv[at], error))
            return false;

    if (arguments->wants_help || arguments->wants_version)
        return true;
    if (arguments->invocation.json && !arguments->command->takes_json)
        return fail(error, SPECTRAD_ERROR_INVALID, "%s does not take --json",
                    arguments->command->name);
    return check_job(arguments, error) && check_input(arguments, error);
}

static void arguments_clear(struct arguments *arguments)
{
    free((void *)arguments->invocation.origin.overrides);
    free((void *)arguments->invocation.operands);
    *arguments = (struct arguments){0};
}

/* ---- Help ---- */

static void print_usage(const struct command *command, FILE *output)
{
    fprintf(output, command == commands ? "  spectrad [%s]" : "  spectrad %s", command->name);
    fprintf(output, "%s%s%s%s%s%s\n      %s\n", command->takes_input ? " [INPUT]" : "",
            command->takes_rows ? " [ROWS]" : "", command->takes_operation ? " OP" : "",
            !command->jobs                ? ""
            : command->jobs->takes_source ? " FILE|FOLDER"
                                          : " FILE",
            command->jobs ? " -o OUT [KEY=VALUE]..." : "", command->takes_json ? " [--json]" : "",
            command->summary);
}

static void arguments_print_help(const struct arguments *arguments, FILE *output)
{
    fputs("Usage:\n", output);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!arguments->names_command || arguments->command == &commands[i])
            print_usage(&commands[i], output);
    if (arguments->command->takes_input)
        fputs("\nINPUT replaces the first source's input. It is an audio file, a folder of them,\n"
              "device:NAME, file:PATH, folder:PATH, pipe:PATH, pipe:- for standard input,\n"
              "command:ARGS, or demo.\n",
              output);
    if (arguments->command->takes_rows)
        fputs("\nROWS is a regular expression. Only the rows with a match in their name are run,\n"
              "as with 'stft/2048|pictures/fft'.\n",
              output);
    if (arguments->command->jobs) {
        fputs("\nThe extension of OUT is its format. - is standard input as FILE, and standard\n"
              "output as OUT.\n",
              output);
        if (arguments->command->jobs->takes_source)
            fputs("\nA FOLDER holds time-stamped recordings. With one, time_zone=ZONE is the "
                  "zone\n"
                  "of the files that name none, and of the answer; by default the machine's.\n",
                  output);
        job_kind_print_help(arguments->command->jobs, output);
    }
    if (arguments->command->other_jobs) {
        job_kind_print_help(arguments->command->other_jobs, output);
        fputs("\nThe keys of [analysis], below, are options of both.\n", output);
    }
    fputs("\nFlags:\n"
          "  -c FILE                  the configuration; default: spectrad/spectrad.conf\n"
          "                           in $XDG_CONFIG_HOME (or ~/.config), else in /etc\n"
          "  --set SECTION.KEY=VALUE  override a key; may be repeated\n"
          "  -h, --help               print this\n"
          "  --version                print the version\n"
          "\nKeys, for the configuration and --set:\n",
          output);
    settings_print_help(output);
}

/* ---- Running ---- */

static enum exit_status run(struct arguments *arguments)
{
    if (arguments->wants_help) {
        arguments_print_help(arguments, stdout);
        return EXIT_OK;
    }
    if (arguments->wants_version) {
        puts("spectrad " SPECTRAD_VERSION);
        return EXIT_OK;
    }
    if (arguments->command->run == command_serve)
        serve_hold_signals();
    struct invocation *invocation = &arguments->invocation;
    spectrad_error error;
    invocation->settings = settings_load(&invocation->origin, &error);
    if (!invocation->settings) {
        log_error("%s", error.message);
        return EXIT_USAGE;
    }
    enum exit_status status = arguments->command->run(invocation);
    settings_unref(&invocation->settings);
    return status;
}

/* Opens /dev/null in place of each closed standard stream. Otherwise the next file to be opened
 * would take its number, and be read as sound or get the log. Each is opened in the wrong
 * direction, so that using it fails as using a closed one does. */
static void fill_closed_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
}

int main(int argc, char **argv)
{
    helper_run_if_named(&capture_role, argv);
    helper_run_if_named(&command_supervisor_role, argv);
    fill_closed_standard_streams();
    struct arguments arguments;
    spectrad_error error;
    enum exit_status status = EXIT_USAGE;
    if (arguments_parse(&arguments, argc, argv, &error))
        status = run(&arguments);
    else
        log_error("%s (see spectrad --help)", error.message);
    arguments_clear(&arguments);

    if (status == EXIT_OK && (fflush(stdout) != 0 || ferror(stdout))) {
        log_error("cannot write to standard output: %m");
        status = EXIT_RUNTIME;
    }
    return (int)status;
}
