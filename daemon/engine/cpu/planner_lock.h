/* FFTW keeps process-wide state while it plans, so one lock serves all contexts. Eviction takes it
 * too, so nothing may charge a budget while it is held. */
#pragma once

void planner_lock(void);
void planner_unlock(void);
