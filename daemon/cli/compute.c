#include "cli/compute.h"

spectrad_context *compute_open(const struct compute_settings *settings, spectrad_budget *budget,
                               spectrad_error *error)
{
    spectrad_context_params params = {
        .size = sizeof params,
        .backend = settings->backend,
        .device = settings->device,
        .budget = budget,
    };
    return spectrad_context_create(&params, error);
}
