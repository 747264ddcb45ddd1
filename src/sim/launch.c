/* Kernels. The simulator reads no PTX: it knows those of driver/kernels.c by name, and refuses others. */
#include "sim/memory.h"
#include "sim/stream.h"

enum kernel { KERNEL_EMPTY, KERNEL_SPIN, KERNEL_FILL, KERNEL_CHECK, KERNEL_WAIT, KERNEL_COUNT };

static const char *const kernel_names[KERNEL_COUNT] = {"forebay_empty", "forebay_spin", "forebay_fill",
                                                       "forebay_check", "forebay_wait"};

struct function {
    struct handle handle;
    struct context *context;
    enum kernel kernel;
};

struct module {
    struct handle handle;
    struct context *context;
    struct function *functions[KERNEL_COUNT];
};

static struct handles modules = {HANDLES_OF(struct module)};
static struct handles functions = {HANDLES_OF(struct function)};

CUresult sim_cuModuleLoadData(CUmodule *handle, const void *image)
{
    TRY(valid(handle && image));
    struct module *made = handle_new(&modules);
    made->context = current_context();
    *handle = (CUmodule)made;
    return CUDA_SUCCESS;
}

CUresult sim_cuModuleUnload(CUmodule handle)
{
    struct module *module = handle_find(&modules, handle);
    if (!module)
        return misuse(CUDA_ERROR_INVALID_HANDLE, "module %p is dead", (void *)handle);
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++)
        if (module->functions[kernel])
            handle_free(&functions, module->functions[kernel]);
    handle_free(&modules, module);
    return CUDA_SUCCESS;
}

static void unload_if_in(void *module, void *context)
{
    if (((struct module *)module)->context == context)
        sim_cuModuleUnload(module);
}

void modules_end_with(struct context *context)
{
    handles_visit(&modules, unload_if_in, context);
}

CUresult sim_cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name)
{
    struct module *module = handle_find(&modules, handle);
    if (!module)
        return misuse(CUDA_ERROR_INVALID_HANDLE, "module %p is dead", (void *)handle);
    TRY(valid(function && name));
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++) {
        if (strcmp(name, kernel_names[kernel]) != 0)
            continue;
        if (!module->functions[kernel]) {
            module->functions[kernel] = handle_new(&functions);
            module->functions[kernel]->context = module->context;
            module->functions[kernel]->kernel = kernel;
        }
        *function = (CUfunction)module->functions[kernel];
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

static uint64_t wide_argument(void **arguments, int index)
{
    uint64_t value = 0;
    memcpy(&value, arguments[index], sizeof value);
    return value;
}

/* Both take (base, words, first word, ...). */
static CUresult describe_pattern(enum kernel kernel, void **arguments, struct work *work)
{
    uint64_t base = wide_argument(arguments, 0);
    work->bytes = wide_argument(arguments, 1) * sizeof(uint32_t);
    work->pattern = (struct pattern){*(uint32_t *)arguments[2] - (uint32_t)(base / sizeof(uint32_t)), 1};
    if (base % sizeof(uint32_t) || (!base && work->bytes))
        return misuse(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel was given the address %p", (void *)base);
    if (kernel == KERNEL_FILL) {
        work->kind = WORK_FILL;
        work->to = base;
        return CUDA_SUCCESS;
    }
    work->kind = WORK_CHECK;
    work->from = base;
    work->counter = wide_argument(arguments, 3);
    if (!mapping_at(work->counter))
        return misuse(CUDA_ERROR_ILLEGAL_ADDRESS, "the counter is in neither device nor pinned memory");
    return CUDA_SUCCESS;
}

static CUresult describe_wait(void **arguments, struct work *work)
{
    uint64_t flag = wide_argument(arguments, 0);
    if (is_device_address(flag) || !mapping_at(flag))
        return misuse(CUDA_ERROR_ILLEGAL_ADDRESS, "the flag is not in pinned memory");
    work->kind = WORK_GATE;
    work->flag = (struct gate_flag *)flag;
    work->limit_ns = wide_argument(arguments, 1);
    return CUDA_SUCCESS;
}

/* Time is not simulated: a spin or a delay is as late as any other work. */
CUresult sim_cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                            CUstream stream, void **arguments, void **extra)
{
    (void)shared_bytes;
    const struct function *function = handle_find(&functions, handle);
    struct work work = {.is_kernel = true};
    struct stream *on = NULL;
    if (!function)
        return misuse(CUDA_ERROR_INVALID_HANDLE, "function %p is dead", (void *)handle);
    TRY(valid(grid_x && grid_y && grid_z && block_x && block_y && block_z && !extra));
    TRY(valid(arguments || function->kernel == KERNEL_EMPTY));
    TRY(stream_use(stream, &on));
    if (function->context != on->context)
        return misuse(CUDA_ERROR_INVALID_HANDLE, "the kernel and the stream belong to different contexts");
    if (function->kernel == KERNEL_FILL || function->kernel == KERNEL_CHECK)
        TRY(describe_pattern(function->kernel, arguments, &work));
    if (function->kernel == KERNEL_WAIT)
        TRY(describe_wait(arguments, &work));
    stream_queue(on, &work);
    return CUDA_SUCCESS;
}

CUresult sim_cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument)
{
    struct stream *on = NULL;
    TRY(valid(function));
    TRY(stream_use(stream, &on));
    stream_queue(
        on, &(struct work){
                .kind = WORK_HOST_FUNCTION, .function = function, .argument = argument, .tells_host = true});
    return CUDA_SUCCESS;
}
