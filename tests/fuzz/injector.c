#include "injector.h"

#include "base/host.h"

static struct fault fault;
static const char *struck; /* the call's name */
static uint64_t calls_before;
static bool armed;

void injector_start(struct fault chosen)
{
    fault = chosen;
    struck = NULL;
}

void injector_stop(void)
{
    fault.nth = 0;
}

void injector_arm(void)
{
    static const forebay_sim_fault_span spans[] = {[ONE_DRIVER_CALL] = FOREBAY_SIM_ONCE,
                                                   [DRIVER_CALLS_UNTIL_RETURN] = FOREBAY_SIM_FROM_THEN_ON,
                                                   [DEVICE_LOST] = FOREBAY_SIM_STICKY};
    armed = fault.kind != NO_FAULT && fault.nth;
    if (!armed)
        return;
    calls_before = forebay_sim_calls(NULL);
    if (fault.kind == HOST_ALLOCATION)
        host_fail_nth(fault.nth);
    else
        forebay_sim_fail(NULL, fault.nth, fault.error, spans[fault.kind]);
}

/* The name of what failed since the fault was armed, or NULL. */
static const char *disarm(void)
{
    if (fault.kind == HOST_ALLOCATION) {
        fault.nth = host_fail_nth(0);
        return fault.nth ? NULL : "host_alloc";
    }
    const char *name = forebay_sim_failed_call();
    forebay_sim_fail(NULL, 0, 0, FOREBAY_SIM_ONCE);
    if (name)
        fault.nth = fault.kind == DEVICE_LOST;
    else if (!struck)
        fault.nth -= forebay_sim_calls(NULL) - calls_before;
    return name;
}

forebay_status injector_disarm(forebay_status status)
{
    const char *name = armed ? disarm() : NULL;
    struck = struck ? struck : name;
    if (status == FOREBAY_OK)
        return status;
    bool refusal = status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN;
    bool explained =
        name && status == (fault.kind == HOST_ALLOCATION ? FOREBAY_E_HOST_MEMORY : FOREBAY_E_CUDA);
    /* A mapping that could not be undone is still in the way. */
    bool aftermath = status == FOREBAY_E_CUDA && injector_excuses_a_leak();
    if (!refusal && !explained && !aftermath)
        FAIL("%s after a fault in %s: %s", forebay_status_name(status), struck ? struck : "nothing",
             forebay_last_error());
    CHECK(*forebay_last_error());
    if (status == FOREBAY_E_CUDA && !aftermath)
        CHECK_EQ(forebay_last_cuda_error(), fault.error);
    return status;
}

bool injector_has_struck(void)
{
    return struck != NULL;
}

bool injector_excuses_a_leak(void)
{
    if (!struck || fault.kind == HOST_ALLOCATION)
        return false;
    return fault.kind != ONE_DRIVER_CALL || strstr(struck, "Free") || strstr(struck, "Release") ||
           strstr(struck, "Unmap") || strstr(struck, "Destroy");
}
