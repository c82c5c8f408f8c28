/* /metrics. docs/monitoring.md lists them all. */
#pragma once

#include "net/routes.h"

route_handler metrics_answer;
