/* /healthz and /v1/status. */
#pragma once

#include "net/routes.h"

route_handler status_answer_health;
route_handler status_answer;
