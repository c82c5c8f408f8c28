/* command:ARGS. The program runs under a keeper, and its output is read like a pipe. */
#include "audio/inputs/helper.h"
#include "audio/inputs/keeper.h"
#include "audio/inputs/live_clock.h"
#include "audio/inputs/log_relay.h"
#include "audio/inputs/raw_reader.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/settings/command_line.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FIRST_RETRY_NS (100 * NS_PER_MS)
#define LAST_RETRY_NS (10 * NS_PER_S)
#define STEADY_AFTER_NS (10 * NS_PER_S) /* so long a run starts the back-off afresh */
#define REPORT_WAIT_NS NS_PER_S
#define KEEPER_WAIT_NS (10 * KEEPER_GRACE_NS)

/* A program may send its sound in large pieces, so it may be silent for the length of the last
 * ones and this much more. */
#define STALL_MARGIN_S 2.0
#define LONGEST_PIECE_S 60.0

#define RACING_SPEED 1.25 /* times real time */

struct command_input {
    struct source *source;
    struct command_line line;
    char **keeper_arguments;
    const char *program; /* for the log, which the whole line would swamp */
    struct helper keeper;
    bool has_errors_open;
    struct raw_reader reader;
    struct live_clock clock;
    struct log_relay relay;
};

static bool command_open(struct source *source, void *state, spectrad_error *error)
{
    struct command_input *input = state;
    const struct input_address *address = &source->settings.input;
    input->source = source;
    if (!raw_set_format(source, error) ||
        !command_line_split(&input->line, address->argument, error))
        return false;
    size_t count = 0;
    while (input->line.words[count])
        count++;
    input->keeper_arguments = calloc(count + 2, sizeof(char *));
    if (!input->keeper_arguments)
        return fail_memory(error);
    input->keeper_arguments[0] = address->folder;
    memcpy((void *)(input->keeper_arguments + 1), (void *)input->line.words,
           count * sizeof(char *));
    input->program = input->line.words[0];
    input->relay = (struct log_relay){.source = source_name(source), .program = input->program};
    return true;
}

/* A racing program that the analysis holds back may seem slow, but its pipe stays full. */
static void judge_pace(struct command_input *input)
{
    struct source *source = input->source;
    const struct live_period *period = &input->clock.last;
    int waiting_bytes = 0;
    ioctl(input->keeper.output_fd, FIONREAD, &waiting_bytes);
    source->is_paced = period->sound_s < RACING_SPEED * period->elapsed_s &&
                       (source->is_paced || waiting_bytes == 0);
    if (source->is_paced)
        live_clock_steer(&input->clock, source);
}

static void notice_stall(struct command_input *input)
{
    struct live_clock *clock = &input->clock;
    double piece_s = fmin(fmax(clock->current.sound_s, clock->last.sound_s), LONGEST_PIECE_S);
    if (!clock->is_present ||
        (double)(live_now_ns() - clock->heard_ns) / NS_PER_S < piece_s + STALL_MARGIN_S)
        return;
    spectrad_error cause;
    fail(&cause, SPECTRAD_ERROR_TIMEOUT, "%s has stopped sending samples", input->program);
    source_complain(input->source, &cause);
    live_clock_extend_gap(clock, input->source);
}

/* Waits a tick at most for `fd`, and meanwhile keeps the log and any gap up to date. */
static void attend(struct command_input *input, int fd)
{
    int error_fd = input->has_errors_open ? input->keeper.error_fd : -1;
    source_wait_any(input->source, (int[]){fd, error_fd}, 2, LIVE_TICK_NS);
    input->has_errors_open = log_relay_read(&input->relay, input->keeper.error_fd);
    if (!input->clock.is_present)
        live_clock_extend_gap(&input->clock, input->source);
}

static void read_samples(struct command_input *input)
{
    /* If the keeper was killed, an orphan may hold the output open for ever. */
    for (bool is_kept = true;;) {
        attend(input, input->keeper.output_fd);
        enum raw_result result = raw_read(input->source, &input->reader, input->keeper.output_fd);
        if (result == RAW_READ) {
            if (live_clock_hear(&input->clock, input->source, live_now_ns()))
                judge_pace(input);
        } else if (result == RAW_EMPTY && is_kept) {
            notice_stall(input);
            is_kept = !helper_has_ended(&input->keeper);
        } else {
            return;
        }
    }
}

/* The output has ended, and the keeper tells why. */
static void learn_cause(struct command_input *input, spectrad_error *cause)
{
    struct keeper_report report = {0};
    ssize_t got = -1;
    int64_t deadline_ns = live_now_ns() + REPORT_WAIT_NS;
    while (got < 0 && !input->source->stopping && live_now_ns() < deadline_ns) {
        attend(input, input->keeper.control_fd);
        got = read(input->keeper.control_fd, &report, sizeof report);
    }
    log_relay_finish(&input->relay, input->keeper.error_fd);

    errno = report.start_errno;
    if (got < 0)
        fail(cause, SPECTRAD_ERROR_SYSTEM, "%s has closed its output", input->program);
    else if (got == 0)
        fail(cause, SPECTRAD_ERROR_SYSTEM, "%s was ended with its keeper", input->program);
    else if (report.start_errno != 0)
        fail_errno(cause, SPECTRAD_ERROR_SYSTEM, "cannot run %s", input->program);
    else
        fail(cause, SPECTRAD_ERROR_SYSTEM, "%s %s", input->program,
             describe_exit(report.wait_status).text);
    if (input->line.has_operator)
        text_append(cause->message, sizeof cause->message,
                    "; no shell runs it, so for | & < or > write command:sh -c '...'");
}

static void run_once(struct command_input *input, spectrad_error *cause)
{
    struct source *source = input->source;
    if (!helper_start(&input->keeper, &keeper_role, input->keeper_arguments, cause))
        return;
    input->has_errors_open = true;
    source->is_paced = false;
    read_samples(input);
    if (!source->stopping) {
        source_set_state(source, SOURCE_WAITING);
        live_clock_extend_gap(&input->clock, source);
        learn_cause(input, cause);
        raw_drop_partial_sample(source, &input->reader);
    }
    helper_stop(&input->keeper, KEEPER_WAIT_NS);
}

static void command_run(struct source *source, void *state)
{
    struct command_input *input = state;
    int64_t retry_ns = FIRST_RETRY_NS;
    while (!source->stopping) {
        int64_t started_ns = live_now_ns();
        spectrad_error cause = {0};
        run_once(input, &cause);
        if (source->stopping)
            return;
        if (source_complain(source, &cause))
            log_relay_flush(&input->relay);
        if (input->clock.heard_ns - started_ns > STEADY_AFTER_NS)
            retry_ns = FIRST_RETRY_NS;
        live_clock_pause(&input->clock, source, retry_ns);
        retry_ns = MIN(2 * retry_ns, LAST_RETRY_NS);
    }
}

static void command_close(struct source *source, void *state)
{
    (void)source;
    struct command_input *input = state;
    free((void *)input->keeper_arguments);
    command_line_clear(&input->line);
}

const struct input_driver command_driver = {
    .state_bytes = sizeof(struct command_input),
    .can_be_held = true,
    .open = command_open,
    .run = command_run,
    .close = command_close,
};
