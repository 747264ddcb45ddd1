/* The kernels' PTX and their launches. */
#include "driver/kernels.h"

enum {
    BLOCK_THREADS = 256,
    MOST_BLOCKS = 1024,
    MOST_DELAYED_BLOCKS = 16 /* a kernel that idles must leave the GPU to the streams that it races with */
};

#define REGISTERS                                           \
    ".reg .pred %p; .reg .b32 %word, %found, %a, %b, %c;\n" \
    ".reg .b64 %start, %now, %span, %base, %words, %index, %stride, %at, %wrong;\n"

#define START_TIMER(parameter) "ld.param.u64 %span, [" parameter "]; mov.u64 %start, %globaltimer;\n"
#define WHILE_TIME_IS_LEFT(label)                               \
    "mov.u64 %now, %globaltimer; sub.u64 %now, %now, %start;\n" \
    "setp.lt.u64 %p, %now, %span; @%p bra " label ";\n"

/* Opens a grid-stride loop, with the word's address in %at and its pattern in %word. */
#define FOR_EACH_WORD                                                                  \
    "ld.param.u64 %base, [base]; ld.param.u64 %words, [words];\n"                      \
    "mov.u32 %a, %ctaid.x; mov.u32 %b, %ntid.x; mov.u32 %c, %tid.x;\n"                 \
    "mad.lo.u32 %a, %a, %b, %c; cvt.u64.u32 %index, %a;\n"                             \
    "mov.u32 %a, %nctaid.x; mul.wide.u32 %stride, %a, %b; ld.param.u32 %c, [first];\n" \
    "NEXT: setp.ge.u64 %p, %index, %words; @%p bra DONE;\n"                            \
    "mad.lo.u64 %at, %index, 4, %base; cvt.u32.u64 %word, %index; add.u32 %word, %word, %c;\n"
#define END_FOR "add.u64 %index, %index, %stride; bra NEXT;\nDONE:\n"

/* clang-format off */
static const char ptx[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"

    ".visible .entry forebay_empty() {\n"
    "ret; }\n"

    ".visible .entry forebay_spin(.param .u64 spin_ns) {\n"
    REGISTERS
    START_TIMER("spin_ns")
    "SPIN:\n" WHILE_TIME_IS_LEFT("SPIN")
    "ret; }\n"

    ".visible .entry forebay_fill(.param .u64 base, .param .u64 words, .param .u32 first,\n"
    "                             .param .u64 delay_ns) {\n"
    REGISTERS
    START_TIMER("delay_ns")
    "SPIN:\n" WHILE_TIME_IS_LEFT("SPIN")
    FOR_EACH_WORD
    "st.global.u32 [%at], %word;\n"
    END_FOR
    "ret; }\n"

    ".visible .entry forebay_check(.param .u64 base, .param .u64 words, .param .u32 first,\n"
    "                              .param .u64 counter) {\n"
    REGISTERS
    "mov.u64 %wrong, 0;\n"
    FOR_EACH_WORD
    "ld.global.u32 %found, [%at]; setp.ne.u32 %p, %found, %word; @%p add.u64 %wrong, %wrong, 1;\n"
    END_FOR
    "ld.param.u64 %at, [counter]; setp.ne.u64 %p, %wrong, 0; @%p red.global.add.u64 [%at], %wrong;\n"
    "ret; }\n"

    ".visible .entry forebay_wait(.param .u64 flag, .param .u64 limit_ns) {\n"
    REGISTERS
    "ld.param.u64 %at, [flag];\n"
    START_TIMER("limit_ns")
    "POLL: ld.volatile.global.u32 %found, [%at]; setp.ne.u32 %p, %found, 0; @%p ret;\n"
    WHILE_TIME_IS_LEFT("POLL")
    "st.volatile.global.u32 [%at+4], 1;\n"
    "ret; }\n";
/* clang-format on */

forebay_status kernels_load(struct kernels *kernels)
{
    static const char *const names[] = {"forebay_empty", "forebay_spin", "forebay_fill", "forebay_check",
                                        "forebay_wait"};
    CUfunction *functions[] = {&kernels->empty, &kernels->spin, &kernels->fill, &kernels->check,
                               &kernels->wait};
    *kernels = (struct kernels){0};
    forebay_status status = driver_load();
    if (!status)
        status = DRIVER(cuModuleLoadData, &kernels->module, ptx);
    for (size_t i = 0; !status && i < COUNT_OF(names); i++)
        status = DRIVER(cuModuleGetFunction, functions[i], kernels->module, names[i]);
    if (status)
        kernels_unload(kernels);
    return status;
}

void kernels_unload(struct kernels *kernels)
{
    if (kernels->module)
        driver.cuModuleUnload(kernels->module);
    *kernels = (struct kernels){0};
}

static forebay_status launch_one_thread(CUfunction function, CUstream stream, void **arguments)
{
    return DRIVER(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
}

static forebay_status launch_over(CUfunction function, CUstream stream, uint64_t words, unsigned most_blocks,
                                  void **arguments)
{
    unsigned blocks = (unsigned)min_u64(words / BLOCK_THREADS + 1, most_blocks);
    return DRIVER(cuLaunchKernel, function, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream, arguments, NULL);
}

forebay_status kernels_empty(const struct kernels *kernels, CUstream stream)
{
    return launch_one_thread(kernels->empty, stream, NULL);
}

forebay_status kernels_spin(const struct kernels *kernels, CUstream stream, uint64_t spin_ns)
{
    void *arguments[] = {&spin_ns};
    return launch_one_thread(kernels->spin, stream, arguments);
}

forebay_status kernels_fill(const struct kernels *kernels, CUstream stream, void *ptr, size_t bytes,
                            uint32_t seed, uint64_t delay_ns)
{
    uint64_t words = bytes / sizeof(uint32_t);
    uint32_t first = kernels_word(seed, 0);
    void *arguments[] = {&ptr, &words, &first, &delay_ns};
    return launch_over(kernels->fill, stream, words, delay_ns ? MOST_DELAYED_BLOCKS : MOST_BLOCKS, arguments);
}

forebay_status kernels_check(const struct kernels *kernels, CUstream stream, const void *ptr, size_t bytes,
                             uint32_t seed, uint64_t *wrong_words)
{
    uint64_t words = bytes / sizeof(uint32_t);
    uint32_t first = kernels_word(seed, 0);
    void *arguments[] = {&ptr, &words, &first, &wrong_words};
    return launch_over(kernels->check, stream, words, MOST_BLOCKS, arguments);
}

forebay_status kernels_wait(const struct kernels *kernels, CUstream stream, struct kernels_flag *flag,
                            uint64_t limit_ns)
{
    void *arguments[] = {&flag, &limit_ns};
    return launch_one_thread(kernels->wait, stream, arguments);
}
