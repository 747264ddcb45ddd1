/* A CUDA program that knows nothing of forebay, and reaches the driver by the route that it is told:
 *
 *     client ROUTE DRIVER [abort | exit | fork]
 *
 * It makes 10 allocs and 10 frees of each of three kinds, and prints a sum of what it copied back. Built with
 * LINKED, as a program or a plugin, it takes the route "linked". */
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRY(call) expect_success(call, #call)

/* X(member, name, symbol, version, per thread) */
#define CALLS(X)                                                           \
    X(init, cuInit, cuInit, 2000, 0)                                       \
    X(retain, cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000, 0) \
    X(set_current, cuCtxSetCurrent, cuCtxSetCurrent, 4000, 0)              \
    X(synchronize, cuStreamSynchronize, cuStreamSynchronize, 2000, 0)      \
    X(fill, cuMemsetD8Async, cuMemsetD8Async, 3020, 0)                     \
    X(copy, cuMemcpyAsync, cuMemcpyAsync, 4000, 0)                         \
    X(alloc, cuMemAlloc, cuMemAlloc_v2, 3020, 0)                           \
    X(release, cuMemFree, cuMemFree_v2, 3020, 0)                           \
    X(alloc_host, cuMemHostAlloc, cuMemHostAlloc, 2020, 0)                 \
    X(release_host, cuMemFreeHost, cuMemFreeHost, 2000, 0)                 \
    X(alloc_async, cuMemAllocAsync, cuMemAllocAsync_ptsz, 11020, 1)        \
    X(release_async, cuMemFreeAsync, cuMemFreeAsync_ptsz, 11020, 1)

static struct {
#define MEMBER(member, name, symbol, version, per_thread) PFN_##name##_v##version member;
    CALLS(MEMBER)
} cuda;

static void expect_success(int result, const char *call)
{
    if (result) {
        printf("%s gave %d\n", call, result);
        exit(EXIT_FAILURE);
    }
}

#ifdef LINKED
CUresult cuMemAllocAsync_ptsz(CUdeviceptr *ptr, size_t bytes, CUstream stream);
CUresult cuMemFreeAsync_ptsz(CUdeviceptr ptr, CUstream stream);

static void find_calls(const char *route, const char *file)
{
    TRY(strcmp(route, "linked") != 0 || !file);
#define LINK(member, name, symbol, version, per_thread) cuda.member = symbol;
    CALLS(LINK)
}
#else
/* The runtime asks cuGetProcAddress for itself, and for an empty name, and passes no status. */
static void *find_as_runtime(void *library, const char *name, int version, cuuint64_t flags)
{
    void *found = NULL;
    PFN_cuGetProcAddress_v12000 get = (PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2");
    TRY(get("cuGetProcAddress", &found, 12000, 0, NULL));
    get = (PFN_cuGetProcAddress_v12000)found;
    get("", &found, 0, 0, NULL);
    TRY(get(name, &found, version, flags, NULL));
    return found;
}

static void *find(const char *route, void *library, const char *name, const char *symbol, int version,
                  int per_thread)
{
    cuuint64_t flags = per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
    void *found = NULL;
    if (strcmp(route, "dlsym") == 0)
        found = dlsym(library, symbol);
    if (strcmp(route, "default") == 0)
        found = dlsym(RTLD_DEFAULT, symbol);
    if (strcmp(route, "runtime") == 0)
        found = find_as_runtime(library, name, version, flags);
    if (strcmp(route, "first-form") == 0)
        TRY(((PFN_cuGetProcAddress_v11030)dlsym(library, "cuGetProcAddress"))(name, &found, version, flags));
    TRY(!found);
    return found;
}

static void find_calls(const char *route, const char *file)
{
    void *library = dlopen(file, RTLD_NOW | (strcmp(route, "default") == 0 ? RTLD_GLOBAL : RTLD_LOCAL));
    TRY(!library);
#define FIND(member, name, symbol, version, per_thread) \
    cuda.member = (PFN_##name##_v##version)find(route, library, #name, #symbol, version, per_thread);
    CALLS(FIND)
}
#endif

static void work(void)
{
    enum { BYTES = 100000 };
    CUcontext context = NULL;
    CUdeviceptr early = 0;
    unsigned sum = 0;
    TRY(cuda.alloc(&early, BYTES) != CUDA_ERROR_NOT_INITIALIZED);
    TRY(cuda.init(0));
    TRY(cuda.retain(&context, 0));
    TRY(cuda.set_current(context));
    for (unsigned char round = 1; round <= 10; round++) {
        CUdeviceptr plain = 0;
        CUdeviceptr ordered = 0;
        unsigned char *host = NULL;
        TRY(cuda.alloc(&plain, BYTES));
        TRY(cuda.alloc_host((void **)&host, BYTES, 0));
        TRY(cuda.alloc_async(&ordered, BYTES, NULL));
        TRY(cuda.fill(ordered, round, BYTES, CU_STREAM_PER_THREAD));
        TRY(cuda.copy(plain, ordered, BYTES, CU_STREAM_PER_THREAD));
        TRY(cuda.release_async(ordered, NULL));
        TRY(cuda.copy((CUdeviceptr)host, plain, BYTES, CU_STREAM_PER_THREAD));
        TRY(cuda.synchronize(CU_STREAM_PER_THREAD));
        sum += host[0] + host[BYTES - 1];
        TRY(cuda.release(plain));
        TRY(cuda.release_host(host));
    }
    printf("sum %u\n", sum);
    fflush(stdout);
}

#ifdef PLUGIN
/* Preloaded after the library, this runs before any constructor of the library's. */
__attribute__((constructor)) static void work_at_load(void)
{
    find_calls("linked", "");
    work();
}
#else
int main(int argc, char **argv)
{
    const char *twist = argc > 3 ? argv[3] : "";
    TRY(argc < 3);
    if (strcmp(argv[1], "plugin") == 0)
        return !dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
    find_calls(argv[1], argv[2]);
    if (strcmp(twist, "fork") == 0 && fork() > 0) /* before cuInit, so both may use CUDA */
        wait(NULL);
    work();
    if (strcmp(twist, "abort") == 0)
        abort();
    if (strcmp(twist, "exit") == 0)
        _exit(EXIT_SUCCESS);
    return EXIT_SUCCESS;
}
#endif
