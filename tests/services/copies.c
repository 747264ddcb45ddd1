/* Copies and fills go on the caller's stream, and the blocking ones wait for nothing else. */
#include "driver/kernels.h"
#include "services.h"

enum { WORDS = 45000 }; /* as many bytes as 22,500 doubles */

static uint32_t host_words[WORDS];

static void check_host_pattern(uint32_t seed)
{
    for (size_t i = 0; i < WORDS; i++)
        CHECK_EQ(host_words[i], kernels_word(seed, i));
}

TEST(a_kernel_on_a_non_blocking_stream_sees_the_copy_before_it)
{
    void *buffer = device_buffer(sizeof host_words);
    CUstream stream = test_stream();
    for (size_t i = 0; i < WORDS; i++)
        host_words[i] = kernels_word(3, i);
    test_fill_late(stream, buffer, sizeof host_words, 9);
    CHECK_OK(forebay_copy(buffer, host_words, sizeof host_words, stream));
    test_expect(stream, buffer, sizeof host_words, 3);
}

TEST_EACH(a_blocking_copy_returns_with_the_streams_earlier_writes, 0, 3)
{
    CUstream streams[] = {test_stream(), PTDS, FOREBAY_STREAM_LEGACY};
    CUstream stream = streams[test_variant];
    void *first = device_buffer(sizeof host_words);
    void *second = device_buffer(sizeof host_words);
    test_fill_late(stream, first, sizeof host_words, 40 + test_variant);
    CHECK_OK(forebay_copy(second, first, sizeof host_words, stream));
    CHECK_OK(forebay_copy_sync(host_words, second, sizeof host_words, stream));
    check_host_pattern(40 + test_variant);
}

TEST(a_blocking_fill_is_done_on_return_and_waits_for_no_other_stream)
{
    unsigned char *pinned = NULL;
    CUstream stream = test_stream();
    CHECK_CUDA(driver.cuMemHostAlloc((void **)&pinned, 100, 0));
    memset(pinned, 0, 100);
    CHECK_OK(forebay_fill_sync(pinned + 1, 1, 97, stream)); /* the driver may load a kernel for it */
    struct test_gate *gate = test_gate_close(FOREBAY_STREAM_LEGACY);
    test_spin(stream, 20000000);
    CHECK_OK(forebay_fill_sync(pinned + 1, 0x1AB, 97, stream));
    CHECK(pinned[0] == 0 && pinned[1] == 0xAB && pinned[97] == 0xAB && pinned[98] == 0);
    test_gate_open(gate);
}

SIM_TEST(a_blocking_copy_waits_for_its_own_event_and_not_for_the_stream)
{
    void *buffer = device_buffer(2);
    forebay_sim_clear_calls();
    for (int i = 0; i < 10; i++)
        CHECK_OK(forebay_copy_sync(buffer, (char *)buffer + 1, 1, FOREBAY_STREAM_LEGACY));
    CHECK_EQ(forebay_sim_calls("cuEventSynchronize"), 10);
    CHECK_EQ(forebay_sim_calls("cuEventCreate"), 1);
    CHECK_EQ(forebay_sim_calls("cuStreamSynchronize") + forebay_sim_calls("cuCtxSynchronize"), 0);
    CHECK_EQ(context_switches(), 0);
}

TEST(stream_zero_is_the_default_stream_of_the_caller)
{
    bool per_thread = FOREBAY_STREAM_DEFAULT == PTDS;
    forebay_fence *fence = NULL;
    void *buffer = device_buffer(BUFFER_BYTES);
    CUstream blocking = test_blocking_stream();
    CHECK_OK(forebay_fill_sync(buffer, 0, BUFFER_BYTES, 0));
    struct test_gate *gate = test_gate_close(blocking); /* holds up the legacy stream, and no PTDS */
    CHECK_OK(forebay_fill(buffer, 1, BUFFER_BYTES, 0));
    CHECK_OK(forebay_fence_record(0, &fence));
    CHECK_EQ(test_event_finishes(forebay_fence_event(fence), per_thread ? 5000 : 20), per_thread);
    test_gate_open(gate);
    CHECK_OK(forebay_fence_destroy(fence));
}

TEST(copies_can_be_captured_and_blocking_ones_break_no_capture)
{
    void *first = device_buffer(sizeof host_words);
    void *second = device_buffer(sizeof host_words);
    CUstream capturing = test_stream();
    CUstream other = test_stream();
    test_capture_begin(capturing);
    test_fill(capturing, first, sizeof host_words, 5);
    CHECK_OK(forebay_copy(second, first, sizeof host_words, capturing));
    CHECK_STATUS(forebay_fill_sync(second, 0, sizeof host_words, capturing), FOREBAY_E_UNSUPPORTED);
    CHECK_OK(forebay_fill_sync(second, 0, sizeof host_words, other));
    test_capture_end_and_run(capturing);
    CHECK_OK(forebay_copy_sync(host_words, second, sizeof host_words, other));
    check_host_pattern(5);
}

TEST(null_is_refused_unless_there_is_nothing_to_copy)
{
    CHECK_OK(forebay_copy(NULL, NULL, 0, PTDS));
    CHECK_OK(forebay_fill_sync(NULL, 0, 0, PTDS));
    CHECK_STATUS(forebay_copy(host_words, NULL, 1, PTDS), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_copy_sync(NULL, host_words, 1, PTDS), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_fill(device_buffer(1), 0, 1, FOREBAY_STREAM_ORIGIN), FOREBAY_E_INVALID);
}
