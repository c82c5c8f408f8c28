/* Warnings about settings that are valid, but whose mistake would show only when an alert fails to
 * come. They are no errors, since the file may be meant for another user or machine. */
#pragma once

#include "settings/settings.h"

void advise_on_rules(const struct settings *settings);
