#include "adaptive/watch.h"

#include "adaptive/plan_json.h"
#include "profile/profile.h"

/* Operators that hold their input have this share of their work left when they have it all. */
#define LATE_SHARE 0.4

static double morsel_fraction(const Exec *exec, const Metrics *phase) {
    const Observer *observer = exec->observer;
    if (exec->phase != phase || observer->morsel_count == 0) return 0;
    return (double)observer->finished_morsels / observer->morsel_count;
}

static double with_late_work(const Exec *exec, const Metrics *phase, double early_fraction, double input_fraction) {
    return early_fraction * (1 - LATE_SHARE) + (input_fraction < 1 ? 0 : LATE_SHARE * morsel_fraction(exec, phase));
}

static bool works_late(const Step *step) {
    PlanKind kind = step->plan->kind;
    return kind == PLAN_SORT || kind == PLAN_WINDOW || (kind == PLAN_AGGREGATE && step->plan->keys.count) ||
           (kind == PLAN_JOIN && step->join.is_partitioned);
}

/* How much of the work of a step and its inputs is done, going by the optimizer's estimates of it. */
static double done_fraction(const Exec *exec, const Step *step) {
    error_check_stack();
    if (!step || step->finished) return step != NULL;
    if (step->replacement) return done_fraction(exec, step->replacement);
    const Plan *plan = step->plan;
    if (plan->inputs.count == 0) return morsel_fraction(exec, &step->metrics);
    double input_work = 0, input_done = 0, last_fraction = 1;
    for (uint32_t i = 0; i < plan->inputs.count; i++) {
        double work = MAX(plan_input(plan, i)->estimated_work, 1), fraction = done_fraction(exec, step->inputs[i]);
        input_work += work;
        input_done += work * fraction;
        last_fraction = MIN(last_fraction, fraction);
    }
    double own_work = MAX(plan->estimated_work - input_work, 0);
    double own_fraction = plan->kind == PLAN_JOIN ? last_fraction : input_done / input_work;
    if (works_late(step)) own_fraction = with_late_work(exec, &step->metrics, own_fraction, last_fraction);
    return (input_done + own_work * own_fraction) / (input_work + own_work);
}

typedef struct Report {
    Watch *watch;
    RunState state;
    Arena *arena;
} Report;

static void estimate_progress(Watch *watch) {
    const Step *root = watch->driver->root;
    double fraction = done_fraction(watch->driver->exec, root);
    if (watch->output->finish)
        fraction = with_late_work(watch->driver->exec, &watch->output->metrics, fraction, fraction);
    if (watch->estimated != root) watch->fraction = 0;
    watch->estimated = root;
    if (fraction > watch->fraction) watch->fraction = MIN(fraction, 1);
    profile_set_progress(watch->observer.profile, watch->fraction);
}

static void write_report(void *argument) {
    Report *report = argument;
    Watch *watch = report->watch;
    Profile *profile = watch->observer.profile;
    if (report->state == RUN_GOING) estimate_progress(watch);
    if (!watch->initial || (report->state == RUN_GOING && !profile_take_interest(profile))) return;
    report->arena = arena_create(watch->driver->exec->arena);
    profile_put_run(profile, plan_json(watch->driver->query, report->arena, watch->output, watch->driver->root,
                                       watch->initial, report->state));
}

/* A plan that is too deep to print still runs. */
static void report(Watch *watch, RunState state) {
    if (!watch->observer.profile || !watch->driver->root) return;
    Report work = {watch, state};
    error_catch(write_report, &work, &(Error){0});
    arena_destroy(work.arena);
}

static void look(Observer *observer) {
    report((Watch *)observer, RUN_GOING);
}

Watch watch_create(Driver *driver, const PlanOutput *output, const TextTree *initial) {
    enum { FIRST_LOOK_NANOS = 50 * 1000 * 1000 };
    return (Watch){{profile_of(driver->query), look, clock_nanos() + FIRST_LOOK_NANOS}, driver, output, initial};
}

void watch_finish(Watch *watch, bool succeeded) {
    report(watch, succeeded ? RUN_SUCCEEDED : RUN_FAILED);
}
