/* FFT libraries keep process-wide state while they plan, so one lock serves all contexts. */
#pragma once

void planner_lock(void);
void planner_unlock(void);
