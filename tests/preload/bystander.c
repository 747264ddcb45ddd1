/* A program with no CUDA in it, whose lookups must come out as they do without the preload library.
 * The same source is built as the library that it links. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED const char *bystander_name(void);
EXPORTED void *bystander_next(const char *symbol);

#ifdef LIBRARY
const char *bystander_name(void)
{
    return "library";
}

void *bystander_next(const char *symbol)
{
    void *volatile found = dlsym(RTLD_NEXT, symbol); /* not a tail call */
    return found;
}

/* A name of the driver's, in something that is no driver. */
EXPORTED int cuMemFreeHost(void)
{
    return 42;
}
#else
#define EXPECT(condition) expect(condition, #condition)

const char *bystander_name(void)
{
    return "program";
}

static void expect(int holds, const char *condition)
{
    if (!holds) {
        printf("not so: %s\n", condition);
        exit(EXIT_FAILURE);
    }
}

static int is_named(void *function, const char *name)
{
    return function && strcmp(((const char *(*)(void))function)(), name) == 0;
}

int main(void)
{
    EXPECT(is_named(dlsym(RTLD_DEFAULT, "bystander_name"), "program"));
    EXPECT(is_named(dlsym(RTLD_NEXT, "bystander_name"), "library"));
    EXPECT(!bystander_next("bystander_name") && dlerror());
    EXPECT(bystander_next("puts") && !dlerror());
    EXPECT(!dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") && dlerror());
    EXPECT(!dlsym(dlopen(NULL, RTLD_NOW), "cuGetProcAddress_v2") && dlerror());

    void *library = dlopen("libpreload_bystander.so", RTLD_NOW | RTLD_NOLOAD);
    EXPECT(library && !dlsym(library, "cuMemAlloc_v2") && dlerror());
    int (*look_alike)(void) = (int (*)(void))dlsym(library, "cuMemFreeHost");
    EXPECT(look_alike && !dlerror() && look_alike() == 42);
    puts("undisturbed");
    return EXIT_SUCCESS;
}
#endif
