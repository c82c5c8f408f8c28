/* spectrad bench: times spectra and picture transforms on this machine. Each row of the report
 * first checks its results against the definition, so a fast but wrong device fails. The rows, in
 * bench/, are printed as tables or gathered as JSON. */
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/macros.h"
#include "cli/bench/pictures.h"
#include "cli/bench/spectra.h"
#include "cli/commands.h"
#include "compute/context.h"

static json_t *begin_report(const spectrad_device_info *device)
{
    return json_pack("{s:s, s:o, s:o, s:b, s:[], s:[], s:[]}", "backend",
                     spectrad_backend_name(device->backend), "device", json_from_text(device->name),
                     "driver", json_from_text(device->driver), "software", device->software, "stft",
                     "workloads", "pictures");
}

static bool run_rows(struct bench *bench, const struct invocation *invocation,
                     spectrad_error *error)
{
    const struct compute_settings *settings = &invocation->settings->compute;
    CLEANUP(spectrad_budget_destroy)
    spectrad_budget *budget = spectrad_budget_create(settings->memory_bytes, error);
    CLEANUP(spectrad_context_destroy)
    spectrad_context *context = budget ? compute_open(settings, budget, error) : NULL;
    if (!context)
        return false;

    const spectrad_device_info *device = spectrad_context_device(context);
    bench->context = context;
    bench->memory_bytes = MIN(settings->memory_bytes, device->memory_bytes);
    json_auto_t *report = invocation->json ? begin_report(device) : NULL;
    if (!report)
        printf("%s (%s, %s)\n", device->name, spectrad_backend_name(device->backend),
               device->driver);
    if (!bench_spectra(bench, report, error) || !bench_pictures(bench, report, error))
        return false;
    if (report && bench->chosen_rows > 0) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    return true;
}

enum exit_status command_bench(const struct invocation *invocation)
{
    const char *pattern = invocation->rows ? invocation->rows : "^";
    regex_t choice;
    if (regcomp(&choice, pattern, REG_EXTENDED | REG_NOSUB) != 0) {
        log_error("ROWS must be a regular expression, such as 'stft/2048|pictures', not \"%s\"",
                  pattern);
        return EXIT_USAGE;
    }
    struct bench bench = {.choice = &choice};
    spectrad_error error;
    bool measured = run_rows(&bench, invocation, &error);
    regfree(&choice);
    if (!measured) {
        log_error("%s", error.message);
        return EXIT_RUNTIME;
    }
    if (bench.chosen_rows == 0) {
        log_error("no row's name matches \"%s\"; they are such as stft/2048, "
                  "stft/2048/s16/8ch and pictures/fft/1x4096x4096",
                  pattern);
        return EXIT_USAGE;
    }
    return EXIT_OK;
}
