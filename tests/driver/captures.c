/* What breaks a capture, and how long a graph lives. These run on the simulator and on a GPU alike. */
#include "helpers.h"

#include <stdio.h>

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define THREAD_LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED

struct scene {
    CUcontext context;
    CUstream capturing, side;
    CUevent done, spare;
    const struct trial *trial;
    CUresult result;
};

static CUresult ask_id(struct scene *scene)
{
    unsigned long long id = 0;
    return driver.cuStreamGetId(scene->capturing, &id);
}

static CUresult ask_context(struct scene *scene)
{
    CUcontext context = NULL;
    return driver.cuStreamGetCtx(scene->capturing, &context);
}

static CUresult ask_side_id(struct scene *scene)
{
    unsigned long long id = 0;
    return driver.cuStreamGetId(scene->side, &id);
}

static CUresult wait_outside(struct scene *scene)
{
    return driver.cuStreamWaitEvent(scene->capturing, scene->done, 0);
}

static CUresult query(struct scene *scene)
{
    return driver.cuEventQuery(scene->done);
}

static CUresult synchronize_event(struct scene *scene)
{
    return driver.cuEventSynchronize(scene->done);
}

static CUresult allocate(struct scene *scene)
{
    CUdeviceptr ptr = 0;
    (void)scene;
    return driver.cuMemAlloc(&ptr, 4 * MIB);
}

static CUresult allocate_and_free(struct scene *scene)
{
    (void)scene;
    return driver.cuMemFree((CUdeviceptr)device_memory(4 * MIB));
}

static CUresult use_side_stream(struct scene *scene)
{
    CHECK_CUDA(driver.cuStreamWaitEvent(scene->side, scene->done, 0));
    return driver.cuEventRecord(scene->spare, scene->side);
}

static CUresult make_handles(struct scene *scene)
{
    (void)scene;
    CHECK_CUDA(driver.cuEventDestroy(test_event()));
    return driver.cuStreamDestroy(test_stream());
}

static CUresult record_on_legacy(struct scene *scene)
{
    return driver.cuEventRecord(scene->spare, LEGACY);
}

static CUresult record_context(struct scene *scene)
{
    return driver.cuCtxRecordEvent ? driver.cuCtxRecordEvent(scene->context, scene->spare)
                                   : driver.cuCtxSynchronize();
}

static CUresult synchronize_context(struct scene *scene)
{
    (void)scene;
    return driver.cuCtxSynchronize();
}

static CUresult map_and_unmap(struct scene *scene)
{
    char *at = reserve_addresses(PAGE_BYTES);
    CUmemGenericAllocationHandle page = new_page(PAGE_BYTES);
    size_t free_bytes = 0, total_bytes = 0;
    (void)scene;
    map_page(at, PAGE_BYTES, page);
    CHECK_CUDA(driver.cuMemGetInfo(&free_bytes, &total_bytes));
    CHECK_CUDA(driver.cuMemUnmap((CUdeviceptr)at, PAGE_BYTES));
    return driver.cuMemRelease(page);
}

enum trial_flags { SURVIVES = 0, BREAKS = 1, OTHER_THREAD = 2, BLOCKING = 4 };

static const struct trial {
    const char *name;
    CUresult (*call)(struct scene *);
    CUstreamCaptureMode capture_mode, caller_mode;
    unsigned flags;
} trials[] = {
#define TRIAL(call, ...)                              \
    {                                                 \
#call "(" #__VA_ARGS__ ")", call, __VA_ARGS__ \
    }
    TRIAL(ask_id, GLOBAL, GLOBAL, BREAKS),
    TRIAL(ask_id, GLOBAL, RELAXED, BREAKS),
    TRIAL(ask_context, GLOBAL, GLOBAL, SURVIVES),
    TRIAL(ask_side_id, GLOBAL, GLOBAL, SURVIVES | BLOCKING),
    TRIAL(wait_outside, GLOBAL, GLOBAL, BREAKS),
    TRIAL(query, GLOBAL, GLOBAL, BREAKS),
    TRIAL(query, GLOBAL, GLOBAL, BREAKS | OTHER_THREAD),
    TRIAL(query, GLOBAL, THREAD_LOCAL, SURVIVES | OTHER_THREAD),
    TRIAL(query, GLOBAL, RELAXED, SURVIVES),
    TRIAL(query, GLOBAL, RELAXED, SURVIVES | OTHER_THREAD),
    TRIAL(query, THREAD_LOCAL, GLOBAL, BREAKS),
    TRIAL(query, THREAD_LOCAL, GLOBAL, SURVIVES | OTHER_THREAD),
    TRIAL(query, RELAXED, GLOBAL, SURVIVES),
    TRIAL(synchronize_event, GLOBAL, GLOBAL, BREAKS | OTHER_THREAD),
    TRIAL(synchronize_event, GLOBAL, RELAXED, SURVIVES | OTHER_THREAD),
    TRIAL(allocate, GLOBAL, GLOBAL, BREAKS | OTHER_THREAD),
    TRIAL(allocate, GLOBAL, RELAXED, SURVIVES),
    TRIAL(allocate_and_free, GLOBAL, RELAXED, SURVIVES | BLOCKING),
    TRIAL(use_side_stream, GLOBAL, GLOBAL, SURVIVES | OTHER_THREAD),
    TRIAL(make_handles, GLOBAL, GLOBAL, SURVIVES),
    TRIAL(record_on_legacy, GLOBAL, GLOBAL, SURVIVES | OTHER_THREAD),
    TRIAL(record_on_legacy, GLOBAL, RELAXED, BREAKS | OTHER_THREAD | BLOCKING),
    TRIAL(record_context, GLOBAL, RELAXED, BREAKS | OTHER_THREAD),
    TRIAL(synchronize_context, GLOBAL, RELAXED, BREAKS | OTHER_THREAD),
    TRIAL(map_and_unmap, GLOBAL, GLOBAL, SURVIVES),
};

static void make_call(void *argument)
{
    struct scene *scene = argument;
    set_capture_mode(scene->trial->caller_mode);
    scene->result = scene->trial->call(scene);
    set_capture_mode(GLOBAL);
}

TEST(each_call_breaks_a_capture_or_not_by_its_kind_and_the_modes)
{
    struct scene scene = {.context = test_use_device(0), .side = test_stream(), .spare = test_event()};
    int wrong = 0;
    scene.done = test_record(scene.side);
    test_sync();
    for (const struct trial *trial = trials; trial < trials + COUNT_OF(trials); trial++) {
        CUgraph graph = NULL;
        scene.trial = trial;
        scene.capturing = trial->flags & BLOCKING ? PTDS : test_stream();
        CHECK_CUDA(driver.cuStreamBeginCapture(scene.capturing, trial->capture_mode));
        test_spin(scene.capturing, 1);
        if (trial->flags & OTHER_THREAD)
            test_on_thread(make_call, &scene);
        else
            make_call(&scene);
        CUresult end = driver.cuStreamEndCapture(scene.capturing, &graph);
        bool breaks = trial->flags & BREAKS;
        if ((scene.result != CUDA_SUCCESS) != breaks || (end != CUDA_SUCCESS) != breaks) {
            printf("%s gave %d, and the capture ended with %d\n", trial->name, scene.result, end);
            wrong++;
        }
    }
    CHECK_EQ(wrong, 0);
}

static void probe_legacy(void *wanted)
{
    CUstreamCaptureStatus status;
    CHECK_RESULT(driver.cuStreamIsCapturing(LEGACY, &status), *(CUresult *)wanted);
}

static void check_probe(CUresult wanted)
{
    probe_legacy(&wanted);
    test_on_thread(probe_legacy, &wanted);
}

TEST(the_legacy_probe_harmlessly_sees_every_capturing_blocking_stream)
{
    CUstream non_blocking = test_stream();
    begin_capture(PTDS);
    check_probe(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end_capture(PTDS);
    begin_capture(non_blocking);
    check_probe(CUDA_SUCCESS);
    follow(PTDS, non_blocking);
    check_probe(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    follow(non_blocking, PTDS);
    end_capture(non_blocking);
    check_probe(CUDA_SUCCESS);
}

/* Variants: an explicit stream, a per-thread one. */
TEST_EACH(an_event_from_before_a_capture_of_its_stream_may_be_queried_and_waited_for, 0, 2)
{
    CUstream stream = test_variant ? PTDS : test_stream(), side = test_stream();
    struct test_gate *gate = test_gate_close(stream);
    CUevent event = test_record(stream);
    begin_capture(stream);
    test_spin(stream, 1);
    set_capture_mode(RELAXED);
    CHECK_RESULT(driver.cuEventQuery(event), CUDA_ERROR_NOT_READY);
    CHECK_CUDA(driver.cuStreamWaitEvent(side, event, 0));
    CHECK_EQ(capture_status(side), CU_STREAM_CAPTURE_STATUS_NONE);
    test_gate_open(gate);
    CHECK_CUDA(driver.cuEventSynchronize(event));
    CHECK_CUDA(driver.cuEventQuery(event));
    set_capture_mode(GLOBAL);
    end_capture(stream);
}

struct watch {
    CUstream helper;
    CUstreamCaptureStatus wanted;
};

static void look_at_helper(void *argument)
{
    const struct watch *watch = argument;
    CHECK_EQ(capture_status(watch->helper), watch->wanted);
}

static void check_helper(CUstream helper, CUstreamCaptureStatus wanted)
{
    struct watch watch = {helper, wanted};
    look_at_helper(&watch);
    test_on_thread(look_at_helper, &watch);
}

/* Variants: an explicit stream, a per-thread one. */
TEST_EACH(a_helper_stream_reports_capturing_until_the_capture_ends_and_adds_no_node, 0, 2)
{
    CUstream stream = test_variant ? PTDS : test_stream(), helper = test_stream();
    for (size_t kernels = 0; kernels < 3; kernels++) {
        size_t nodes = 0;
        begin_capture(stream);
        if (kernels > 1)
            test_spin(stream, 1);
        follow(helper, stream);
        follow(stream, helper);
        if (kernels > 0)
            test_spin(stream, 1);
        check_helper(helper, CU_STREAM_CAPTURE_STATUS_ACTIVE);
        CHECK_CUDA(driver.cuGraphGetNodes(end_capture(stream), NULL, &nodes));
        check_helper(helper, CU_STREAM_CAPTURE_STATUS_NONE);
        CHECK_EQ(nodes, kernels);
    }
}

TEST(a_helper_stream_leaves_a_broken_capture_when_it_ends)
{
    CUstream stream = test_stream(), helper = test_stream();
    CUgraph graph = NULL;
    begin_capture(stream);
    follow(helper, stream);
    follow(stream, helper);
    CHECK(driver.cuCtxSynchronize() != CUDA_SUCCESS);
    check_helper(helper, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    CHECK_RESULT(driver.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    check_helper(helper, CU_STREAM_CAPTURE_STATUS_NONE);
}

TEST(work_on_a_branch_that_is_not_joined_fails_the_capture)
{
    CUstream stream = test_stream(), branch = test_stream();
    CUgraph graph = NULL;
    begin_capture(stream);
    follow(branch, stream);
    test_spin(branch, 1);
    CHECK_RESULT(driver.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

static cuuint64_t capture_id(CUstream stream, CUgraph *graph)
{
    CUstreamCaptureStatus status;
    cuuint64_t id = 0;
    CHECK_CUDA(driver.cuStreamGetCaptureInfo(stream, &status, &id, graph, NULL, NULL));
    CHECK_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    return id;
}

TEST(capture_info_gives_one_id_and_graph_for_all_branches_and_breaks_nothing)
{
    CUstream stream = test_stream(), branch = test_stream();
    CUgraph graph = NULL, branch_graph = NULL;
    begin_capture(stream);
    follow(branch, stream);
    cuuint64_t id = capture_id(stream, &graph);
    CHECK_EQ(capture_id(branch, &branch_graph), id);
    CHECK_EQ(branch_graph, graph);
    follow(stream, branch);
    CHECK_EQ(end_capture(stream), graph);
    begin_capture(stream);
    CHECK_NE(capture_id(stream, &graph), id);
    end_capture(stream);
}

TEST(captured_work_runs_at_each_launch_and_not_before)
{
    CUstream stream = test_stream(), branch = test_stream();
    void *ptr = device_memory(MIB);
    test_fill(stream, ptr, MIB, 1);
    begin_capture(stream);
    follow(branch, stream);
    test_fill_late(branch, ptr, MIB, 2);
    follow(stream, branch);
    CUgraphExec executable = instantiate(end_capture(stream));
    for (int launch = 0; launch < 2; launch++) {
        test_expect(stream, ptr, MIB, 1);
        CHECK_CUDA(driver.cuGraphLaunch(executable, stream));
        test_expect(stream, ptr, MIB, 2);
        test_fill(stream, ptr, MIB, 1);
    }
}

static atomic_bool released;

static void note_release(void *unused)
{
    (void)unused;
    released = true;
}

static bool is_released_within(unsigned limit_ms)
{
    for (unsigned waited_ms = 0; !released && waited_ms < limit_ms; waited_ms++)
        test_sleep_ms(1);
    return released;
}

static void give_user_object(CUstream stream)
{
    CUgraph graph = NULL;
    CUuserObject object = NULL;
    released = false;
    capture_id(stream, &graph);
    CHECK_CUDA(driver.cuUserObjectCreate(&object, NULL, note_release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    CHECK_CUDA(driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
}

TEST(a_user_object_outlives_the_graph_its_executable_and_the_last_launch)
{
    CUstream stream = test_stream();
    begin_capture(stream);
    give_user_object(stream);
    test_spin(stream, 1);
    CUgraph graph = end_capture(stream);
    CUgraphExec executable = instantiate(graph);
    CHECK_CUDA(driver.cuGraphDestroy(graph));
    CHECK_CUDA(driver.cuGraphLaunch(executable, stream));
    test_sync();
    CHECK(!is_released_within(A_WHILE_MS));
    struct test_gate *gate = test_gate_close(stream);
    CHECK_CUDA(driver.cuGraphLaunch(executable, stream));
    CHECK_CUDA(driver.cuGraphExecDestroy(executable));
    CHECK(!is_released_within(A_WHILE_MS));
    test_gate_open(gate);
    test_sync();
    CHECK(is_released_within(SOON_MS));
}

TEST(a_broken_capture_releases_its_user_objects)
{
    CUstream stream = test_stream();
    CUgraph graph = NULL;
    begin_capture(stream);
    give_user_object(stream);
    CHECK(driver.cuCtxSynchronize() != CUDA_SUCCESS);
    CHECK_RESULT(driver.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    CHECK(is_released_within(SOON_MS));
}
