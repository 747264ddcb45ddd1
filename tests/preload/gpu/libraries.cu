/* Uses one of NVIDIA's libraries, each of which has a runtime of its own inside, and allocates through it. */
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <vector>

#define TRY(call) expect_success(call, #call)

constexpr int side = 512;
constexpr int count = side * side;

static void expect_success(int error, const char *call)
{
    if (error) {
        printf("%s gave %d\n", call, error);
        exit(EXIT_FAILURE);
    }
}

#if defined(WITH_CUBLAS)
#include <cublas_v2.h>

static void transform(float *in, float *out)
{
    const float one = 1, zero = 0;
    cublasHandle_t handle = nullptr;
    TRY(cublasCreate(&handle));
    TRY(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, side, side, side, &one, in, side, in, side, &zero, out,
                    side));
    TRY(cublasDestroy(handle));
}
#elif defined(WITH_CUFFT)
#include <cufft.h>

static void transform(float *in, float *out)
{
    cufftHandle plan = 0;
    TRY(cufftPlan1d(&plan, count / 2, CUFFT_C2C, 1));
    TRY(cufftExecC2C(plan, (cufftComplex *)in, (cufftComplex *)out, CUFFT_FORWARD));
    TRY(cufftDestroy(plan));
}
#else
#include <nccl.h>

static void transform(float *in, float *out)
{
    static ncclComm_t ranks;
    if (!ranks)
        TRY(ncclCommInitAll(&ranks, 1, nullptr));
    TRY(ncclAllReduce(in, out, count, ncclFloat, ncclSum, ranks, nullptr));
}
#endif

int main()
{
    std::vector<float> values(count);
    for (int round = 0; round < 10; round++) {
        float *in = nullptr, *out = nullptr;
        for (int i = 0; i < count; i++)
            values[i] = (float)((i + round) % 7);
        TRY(cudaMalloc(&in, count * sizeof(float)));
        TRY(cudaMalloc(&out, count * sizeof(float)));
        TRY(cudaMemcpy(in, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
        transform(in, out);
        TRY(cudaMemcpy(values.data(), out, count * sizeof(float), cudaMemcpyDeviceToHost));
        TRY(cudaFree(in));
        TRY(cudaFree(out));
        double sum = 0;
        for (int i = 0; i < count; i++)
            sum += (double)values[i] * (i % 13);
        printf("%.17g\n", sum);
    }
}
