#include "exec/breaker.h"

Breaker *window_create(Exec *exec, const Plan *plan, Metrics *metrics) {
    error_raise("UNSUPPORTED_FEATURE", "Window functions are not supported.");
}
