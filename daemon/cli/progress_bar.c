#include "cli/progress_bar.h"

#include "base/clock.h"
#include "base/macros.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_NS (100 * NS_PER_MS)

enum { MOST_CELLS = 40, TEXT_COLUMNS = 24 /* all of the line but its cells */ };

struct progress_bar progress_bar_start(void)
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

void progress_bar_show(void *user, double share)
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

void progress_bar_erase(struct progress_bar *bar)
{
    if (bar->is_drawn)
        fprintf(stderr, "\r%*s\r", count_cells() + TEXT_COLUMNS, "");
    bar->is_drawn = false;
}
