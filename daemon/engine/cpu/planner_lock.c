#include "engine/cpu/planner_lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void planner_lock(void)
{
    pthread_mutex_lock(&lock);
}

void planner_unlock(void)
{
    pthread_mutex_unlock(&lock);
}
