#include "options.h"

#include "base/macros.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct count_option {
    const char *name;
    unsigned *value;
    unsigned least, most;
};

static bool read_count(const struct count_option *counts, const char *name, const char *text)
{
    for (; counts->name; counts++) {
        if (*counts->value == 0 || strcmp(counts->name, name) != 0)
            continue;
        char *end;
        unsigned long value = strtoul(text, &end, 10);
        if (*end || value < counts->least || value > counts->most)
            return false;
        *counts->value = (unsigned)value;
        return true;
    }
    return false;
}

static bool read_arguments(struct options *options, const struct count_option *counts, char **words)
{
    while (*words) {
        const char *name = *words++;
        if (options->takes_modes && strcmp(name, "--most") == 0)
            options->most = true;
        else if (options->takes_modes && strcmp(name, "--scaling") == 0)
            options->scaling = true;
        else if (*words && strcmp(name, "--backend") == 0)
            options->backend = *words++;
        else if (*words && strcmp(name, "--set") == 0 && !options->setting)
            options->setting = *words++;
        else if (!*words || !read_count(counts, name, *words++))
            return false;
    }
    return true;
}

static void print_usage(const char *program, const struct options *options,
                        const struct count_option *counts)
{
    fprintf(stderr, "usage: %s [--backend auto|vulkan|cpu] [--set SECTION.KEY=VALUE]", program);
    for (; counts->name; counts++) {
        if (*counts->value > 0)
            fprintf(stderr, " [%s %u..%u]", counts->name, counts->least, counts->most);
    }
    fprintf(stderr, "%s\nThe daemon is $SPECTRAD, or else build/spectrad.\n",
            options->takes_modes ? " [--most | --scaling]" : "");
}

int benchmark_main(benchmark *run, struct options defaults, int argc, char **argv)
{
    struct options options = defaults;
    const struct count_option counts[] = {
        {"--seconds", &options.seconds, 1, 3600},
        {"--clients", &options.clients, 1, 20000},
        {"--channels", &options.channels, 1, MAX_PIPES * SPECTRAD_MAX_CHANNELS},
        {"--pipes", &options.pipes, 1, MAX_PIPES},
        {"--bands", &options.bands, 0, 1024},
        {"--runs", &options.runs, 1, 1000},
        {0},
    };
    if (argc > 1 && !read_arguments(&options, counts, argv + 1)) {
        print_usage(argv[0], &options, counts);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);

    bool is_met = false;
    spectrad_error error;
    if (run(&options, &is_met, &error))
        return is_met ? 0 : 1;
    fprintf(stderr, "%s: %s\n", argv[0], error.message);
    return 2;
}

bool judge(const char *what, double value, double limit, const char *unit)
{
    printf("  %-34s %9.4g %-3s (at most %g)%s\n", what, value, unit, limit,
           value <= limit ? "" : "  MISSED");
    return value <= limit;
}

static int compare(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double quantile(double *values, size_t count, double share)
{
    qsort(values, count, sizeof *values, compare);
    size_t rank = (size_t)ceil(share * (double)count);
    return values[MAX(rank, 1) - 1];
}
