/* A program that links libforebay, and so has two copies of the pool when it is preloaded. */
#include <forebay/forebay.h>
#include <stdio.h>

int main(void)
{
    forebay_pool *pool = NULL;
    void *block = NULL;
    if (forebay_pool_create(NULL, &pool) || forebay_alloc(pool, 4096, NULL, &block) ||
        forebay_fill_sync(block, 1, 4096, NULL) || forebay_free(pool, block, NULL) ||
        forebay_pool_destroy(pool))
        return puts(forebay_last_error());
    puts("allocated");
    return 0;
}
