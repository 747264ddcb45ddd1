/* The kernel's PTX and its launch. Each thread loads four 16-byte vectors before it stores any, which keeps
 * enough bytes in flight to use the whole bandwidth of the memory. */
#include "workloads/column_kernel.h"

/* The PTX below has these three numbers written into it. */
enum { BLOCK_THREADS = 256, VECTOR_BYTES = 16, VECTORS_PER_THREAD = 4 };

#define EACH_VECTOR(X) X("0", "0") X("1", "4096") X("2", "8192") X("3", "12288")
#define WORDS(n) "{%x" n ", %y" n ", %z" n ", %w" n "}"

/* clang-format off */
#define LOAD(n, offset)                                                                     \
    "add.u64 %at, %first, " offset "; setp.lt.u64 %inside" n ", %at, %bytes;\n"             \
    "mov.b32 %x" n ", 0; mov.b32 %y" n ", 0; mov.b32 %z" n ", 0; mov.b32 %w" n ", 0;\n"     \
    "@%inside" n " ld.global.v4.u32 " WORDS(n) ", [%from+" offset "];\n"

#define STORE(n, offset)                                                                    \
    "and.pred %p, %inside" n ", %writes;\n"                                                 \
    "@%p st.global.v4.u32 [%to+" offset "], " WORDS(n) ";\n"                                \
    "xor.b32 %sum, %sum, %x" n "; xor.b32 %sum, %sum, %y" n ";\n"                           \
    "xor.b32 %sum, %sum, %z" n "; xor.b32 %sum, %sum, %w" n ";\n"

static const char ptx[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry column(.param .u64 from, .param .u64 to, .param .u64 bytes, .param .u64 scratch) {\n"
    ".reg .pred %p, %writes, %inside<4>; .reg .b32 %block, %thread, %sum, %x<4>, %y<4>, %z<4>, %w<4>;\n"
    ".reg .b64 %from, %to, %bytes, %first, %at;\n"
    "ld.param.u64 %from, [from]; ld.param.u64 %to, [to]; ld.param.u64 %bytes, [bytes];\n"
    "setp.ne.u64 %writes, %to, 0; mov.b32 %sum, 0;\n"
    "mov.u32 %block, %ctaid.x; mov.u32 %thread, %tid.x;\n"
    "mul.wide.u32 %first, %block, 16384; mad.wide.u32 %first, %thread, 16, %first;\n"
    "add.u64 %from, %from, %first; add.u64 %to, %to, %first;\n"
    EACH_VECTOR(LOAD)
    EACH_VECTOR(STORE)
    /* This rare store depends on every word, so the compiler cannot drop the loads of a launch that only
     * reads. */
    "ld.param.u64 %at, [scratch]; setp.eq.u32 %p, %sum, 0x9E3779B1; @%p st.global.u32 [%at], %sum;\n"
    "ret; }\n";
/* clang-format on */

static CUfunction function;

void column_kernel_load(void)
{
    if (!function && !driver.simulated) {
        CUmodule module;
        must(DRIVER(cuModuleLoadData, &module, ptx));
        must(DRIVER(cuModuleGetFunction, &function, module, "column"));
    }
}

void column_kernel_launch(CUstream stream, const void *from, void *to, uint64_t bytes, void *scratch)
{
    if (driver.simulated) {
        must(kernels_empty(&stage.kernels, stream));
        return;
    }
    bytes = round_down(bytes, VECTOR_BYTES);
    unsigned blocks = (unsigned)(bytes / (BLOCK_THREADS * VECTORS_PER_THREAD * VECTOR_BYTES) + 1);
    void *arguments[] = {&from, &to, &bytes, &scratch};
    must(DRIVER(cuLaunchKernel, function, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream, arguments, NULL));
}
