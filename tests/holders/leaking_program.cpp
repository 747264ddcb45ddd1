// A program that knows nothing of forebay, unless WITH_LABELS is defined. It loads a few large tables, and
// then keeps a small result from each batch until the device is full.
//
//     leaking_program [async]
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <vector>

#ifdef WITH_LABELS
#include <forebay/forebay.h>
#else
#define forebay_label_push(name) ((void)0)
#define forebay_label_pop() ((void)0)
#endif

namespace
{

constexpr size_t mib = 1 << 20;
bool is_async;
std::vector<CUdeviceptr> kept;

void check(CUresult result)
{
    if (result == CUDA_SUCCESS)
        return;
    std::printf("CUDA error %d\n", result);
    std::fflush(stdout);
    std::_Exit(1);
}

__attribute__((always_inline)) inline void keep(size_t bytes)
{
    CUdeviceptr ptr = 0;
    check(is_async ? cuMemAllocAsync(&ptr, bytes, nullptr) : cuMemAlloc(&ptr, bytes));
    kept.push_back(ptr);
}

} // namespace

namespace shop
{

__attribute__((noinline)) void load_table()
{
    keep(200 * mib);
}

__attribute__((noinline)) void remember_result(int batch)
{
    keep(2 * mib + batch % 5 * mib / 2);
}

__attribute__((noinline)) void run_batch(int batch)
{
    forebay_label_push("join");
    keep(96 * mib);
    CUdeviceptr scratch = kept.back();
    forebay_label_pop();
    remember_result(batch);
    check(is_async ? cuMemFreeAsync(scratch, nullptr) : cuMemFree(scratch));
}

} // namespace shop

int main(int argc, char ** /*unused*/)
{
    CUcontext context = nullptr;
    is_async = argc > 1;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    forebay_label_push("load");
    for (int table = 0; table < 4; table++)
        shop::load_table();
    forebay_label_pop();
    forebay_label_push("query");
    for (int batch = 0; batch < 10000; batch++)
        shop::run_batch(batch);
}
