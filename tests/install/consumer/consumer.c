/* A user's program. It defines names that the library also uses inside, which must not collide. */
#include <forebay/forebay.h>
#include <stdio.h>

int driver = 42;

int fail(void)
{
    fprintf(stderr, "%s\n", forebay_last_error());
    return 1;
}

int main(void)
{
    forebay_pool *pool = NULL;
    void *block = NULL;
    unsigned char byte = 0;
    if (forebay_pool_create("limit=nonsense", &pool) != FOREBAY_E_BAD_OPTION ||
        forebay_pool_create("limit=1GiB", &pool) || forebay_alloc(pool, 1, 0, &block) ||
        forebay_fill(block, driver, 1, 0) || forebay_copy_sync(&byte, block, 1, 0) ||
        forebay_free(pool, block, 0) || forebay_pool_destroy(pool))
        return fail();
    printf("read back %d\n", byte);
    return 0;
}
