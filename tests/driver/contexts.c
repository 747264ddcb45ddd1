/* What CUDA does with contexts, and how it hands out its calls. These run on the simulator and on a GPU. */
#include "helpers.h"

static unsigned long long context_id(CUcontext context)
{
    unsigned long long id = 0;
    CHECK_CUDA(driver.cuCtxGetId(context, &id));
    return id;
}

static void check_is_lost(CUcontext context, unsigned long long old_id)
{
    unsigned long long id = old_id;
    CUresult result = driver.cuCtxGetId(context, &id);
    if (result == CUDA_SUCCESS)
        CHECK_NE(id, old_id);
    else if (result != CUDA_ERROR_INVALID_CONTEXT)
        CHECK_RESULT(result, CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

TEST(a_reset_keeps_the_handle_and_mapped_pages_and_changes_the_ids)
{
    CUcontext context = test_use_device(0);
    unsigned long long old_id = context_id(context), old_stream_id = id_of(PTDS);
    char *ptr = reserve_addresses(PAGE_BYTES);
    map_page(ptr, PAGE_BYTES, new_page(PAGE_BYTES));
    test_reset_device(0);
    CHECK_EQ(test_use_device(0), context);
    CHECK_NE(context_id(context), old_id);
    CHECK_NE(id_of(PTDS), old_stream_id);
    test_fill(PTDS, ptr, PAGE_BYTES, 1);
    test_expect(PTDS, ptr, PAGE_BYTES, 1);
}

TEST(a_reset_context_stays_current_and_no_longer_gives_its_id)
{
    CUcontext context = test_use_device(0), current = NULL;
    unsigned long long id = context_id(context);
    CHECK_CUDA(driver.cuDevicePrimaryCtxReset(0));
    CHECK_CUDA(driver.cuCtxGetCurrent(&current));
    CHECK_EQ(current, context);
    check_is_lost(context, id);
    check_is_lost(NULL, id);
}

TEST(a_destroyed_contexts_handle_no_longer_gives_its_id)
{
    CUcontext primary = test_use_device(0), current = NULL;
    CUcontext context = test_new_context(0);
    unsigned long long id = context_id(context);
    CHECK_CUDA(driver.cuCtxDestroy(context));
    CHECK_CUDA(driver.cuCtxGetCurrent(&current));
    CHECK_EQ(current, primary);
    check_is_lost(context, id);
    test_new_context(0);
    check_is_lost(context, id);
}

TEST(explicit_streams_and_contexts_answer_with_no_context_current)
{
    CUcontext context = test_use_device(0), owner = NULL;
    CUstream stream = test_stream();
    unsigned long long stream_id = id_of(stream), own_id = context_id(NULL), id = 0;
    CUstreamCaptureStatus status;
    CHECK_CUDA(driver.cuCtxSetCurrent(NULL));
    CHECK_EQ(capture_status(stream), CU_STREAM_CAPTURE_STATUS_NONE);
    CHECK_EQ(id_of(stream), stream_id);
    CHECK_EQ(context_id(context), own_id);
    CHECK_CUDA(driver.cuStreamGetCtx(stream, &owner));
    CHECK_EQ(owner, context);
    CHECK_RESULT(driver.cuCtxGetId(NULL, &id), CUDA_ERROR_INVALID_CONTEXT);
    CHECK_RESULT(driver.cuStreamGetId(PTDS, &id), CUDA_ERROR_INVALID_CONTEXT);
    CHECK_RESULT(driver.cuStreamIsCapturing(LEGACY, &status), CUDA_ERROR_INVALID_CONTEXT);
}

TEST(stream_ids_are_not_shared_between_contexts)
{
    enum { STREAMS = 8 };
    unsigned long long ids[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        ids[i] = id_of(test_stream());
    test_new_context(0);
    for (int made = 0; made < STREAMS; made++) {
        unsigned long long id = id_of(test_stream());
        for (int i = 0; i < STREAMS; i++)
            CHECK_NE(id, ids[i]);
    }
}

TEST(an_event_is_recorded_in_its_own_context_and_waited_for_in_any)
{
    struct test_gate *gate = NULL;
    CUcontext first = test_use_device(0), second = test_new_context(0);
    CUstream waiter = test_stream();
    CHECK_CUDA(driver.cuCtxSetCurrent(first));
    close_own_gate(&gate);
    CUevent event = test_record(PTDS);
    CHECK_CUDA(driver.cuCtxSetCurrent(second));
    CHECK_RESULT(driver.cuEventRecord(event, waiter), CUDA_ERROR_INVALID_HANDLE);
    if (test_simulated())
        take_report(FOREBAY_SIM_MISUSE, "another context");
    CHECK_CUDA(driver.cuStreamWaitEvent(waiter, event, 0));
    CHECK(!test_stream_finishes(waiter, A_WHILE_MS));
    test_gate_open(gate);
    CHECK(test_stream_finishes(waiter, SOON_MS));
}

TEST(the_resolver_chooses_by_version_and_by_default_stream)
{
    CHECK(!find_call("cuNoSuchCall", 12000, false));
    CHECK(!find_call("", 12000, false));
    CHECK(!find_call("cuCtxGetId", 11000, false));
    CHECK_NE(find_call("cuGetProcAddress", 11030, false), find_call("cuGetProcAddress", 12000, false));
    if (driver.version >= 13000)
        CHECK_NE(find_call("cuCtxSynchronize", 2000, false), find_call("cuCtxSynchronize", 13000, false));

    PFN_cuStreamGetId_v12000 per_thread_id = find_call("cuStreamGetId", 12000, true);
    unsigned long long id = 0;
    CHECK_CUDA(per_thread_id(NULL, &id));
    CHECK_EQ(id, id_of(PTDS));
}
