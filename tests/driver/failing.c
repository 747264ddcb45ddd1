/* Cases that the harness must fail, each for the reason that CMakeLists.txt looks for. */
#include "helpers.h"

TEST(race)
{
    void *ptr = device_memory(4096);
    test_fill(test_stream(), ptr, 4096, 1);
    test_fill(test_stream(), ptr, 4096, 1);
}

TEST(wrong_words)
{
    test_expect(PTDS, device_memory(4096), 4096, 1);
}

static void check_falsehood(void *unused)
{
    CHECK_NE(unused, NULL);
}

TEST(check_on_a_thread)
{
    test_on_thread(check_falsehood, NULL);
}
