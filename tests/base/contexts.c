/* Contexts across resets and destruction. On a GPU these also hold the driver to what the library assumes. */
#include "driver/context.h"
#include "test.h"

static CUcontext current_handle(void)
{
    CUcontext handle = NULL;
    CHECK_CUDA(driver.cuCtxGetCurrent(&handle));
    return handle;
}

static void check_usable(const struct context *context)
{
    struct visit visit;
    CHECK_OK(context_enter(context, &visit));
    CHECK_CUDA(driver.cuEventSynchronize(test_record(CU_STREAM_PER_THREAD)));
    context_leave(&visit);
}

TEST_WITH(finding_a_context_does_not_make_it_current, TEST_BARE)
{
    struct context context;
    CHECK_OK(context_current(&context));
    CHECK(context.primary && context.device == 0);
    check_usable(&context);
    CHECK(!current_handle());
    CHECK_STATUS(context_primary(1000, &context), FOREBAY_E_NO_DEVICE);
    CHECK_CONTAINS(forebay_last_error(), "no device 1000");
    CHECK_STATUS(context_primary(-2, &context), FOREBAY_E_NO_DEVICE);
}

TEST_WITH(a_programs_own_context_does_not_start_the_primary_one, TEST_BARE)
{
    struct context context;
    unsigned flags = 0;
    int active = 1;
    CUcontext own = test_new_context(0);
    CHECK_OK(context_current(&context));
    CHECK(context.handle == own && !context.primary);
    CHECK_CUDA(driver.cuDevicePrimaryCtxGetState(0, &flags, &active));
    CHECK(!active);
    CHECK_OK(context_primary(FOREBAY_CURRENT_DEVICE, &context));
    CHECK(context.handle != own && context.primary);
    check_usable(&context);
    CHECK_EQ(current_handle(), own);
}

TEST_WITH(a_reset_kills_a_context_at_once_and_a_new_one_follows, TEST_ALONE)
{
    struct context before, after;
    struct visit visit;
    CHECK_OK(context_primary(0, &before));
    CHECK_CUDA(driver.cuDevicePrimaryCtxReset(0));
    CHECK(!context_is_alive(&before));
    CHECK_STATUS(context_enter(&before, &visit), FOREBAY_E_CONTEXT_LOST);
    CHECK_OK(context_primary(FOREBAY_CURRENT_DEVICE, &after));
    CHECK(after.primary && after.id != before.id && !context_is_alive(&before));
    check_usable(&after);
}

TEST_WITH(a_reset_before_the_first_call_does_no_harm, TEST_ALONE)
{
    struct context context;
    CHECK_CUDA(driver.cuDevicePrimaryCtxReset(0));
    CHECK_OK(context_current(&context));
    CHECK(context.primary);
    check_usable(&context);
}

TEST_WITH(a_destroyed_context_stays_dead_while_others_come_and_go, TEST_ALONE)
{
    struct context contexts[4];
    struct visit visit;
    for (size_t made = 0; made < COUNT_OF(contexts); made++) {
        CUcontext handle = NULL;
        CHECK_CUDA(driver.cuCtxCreate(&handle, 0, 0));
        CHECK_OK(context_current(&contexts[made]));
        for (size_t i = 0; i <= made; i++)
            CHECK_EQ(context_is_alive(&contexts[i]), i == made);
        CHECK_CUDA(driver.cuCtxDestroy(handle));
        CHECK(!context_is_alive(&contexts[made]));
        CHECK_STATUS(context_enter(&contexts[made], &visit), FOREBAY_E_CONTEXT_LOST);
    }
}

SIM_TEST(entering_the_current_context_switches_nothing)
{
    struct context context;
    CHECK_OK(context_current(&context));
    forebay_sim_clear_calls();
    check_usable(&context);
    CHECK_EQ(forebay_sim_calls("cuCtxPushCurrent") + forebay_sim_calls("cuCtxSetCurrent"), 0);
}
