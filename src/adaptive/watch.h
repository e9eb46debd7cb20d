/* Tells a statement's profile how a plan's run is going, and how it went. */
#pragma once

#include "adaptive/adaptive.h"
#include "adaptive/driver.h"
#include "exec/observer.h"
#include "plan/print.h"

typedef struct Watch {
    Observer observer;
    Driver *driver;
    const PlanOutput *output;
    const TextTree *initial; /* NULL if statements are not kept. */
    const Step *estimated;   /* The root that `fraction` is of. */
    double fraction;
} Watch;

Watch watch_create(Driver *driver, const PlanOutput *output, const TextTree *initial);
/* After the run, whether or not it raised. Never raises. */
void watch_finish(Watch *watch, bool succeeded);
