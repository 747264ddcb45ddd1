/* A program of the CUDA runtime that prints all that it can observe of its allocations, errors included. */
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <thread>
#include <vector>

#define TRY(call) expect_success(call, #call)
#define SHOW(call) show(call, #call)

namespace
{

constexpr size_t mib = 1 << 20;
constexpr long long late_cycles = 2000000;

void expect_success(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        printf("%s: %s\n", call, cudaGetErrorName(error));
        exit(EXIT_FAILURE);
    }
}

void show(cudaError_t error, const char *call)
{
    printf("%s: %s, then %s\n", call, cudaGetErrorName(error), cudaGetErrorName(cudaGetLastError()));
}

__global__ void write_late(unsigned *word, unsigned value, long long cycles)
{
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
    *word = value;
}

unsigned read_word(const unsigned *word, cudaStream_t stream)
{
    unsigned value = 0;
    TRY(cudaMemcpyAsync(&value, word, sizeof value, cudaMemcpyDefault, stream));
    TRY(cudaStreamSynchronize(stream));
    return value;
}

cudaStream_t new_stream()
{
    cudaStream_t stream = nullptr;
    TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

/* Each block is freed under a late write, which would spoil its next owner's word. */
template <typename Allocate, typename Free>
void reuse(const char *name, int rounds, Allocate allocate, Free release)
{
    cudaStream_t streams[] = {new_stream(), new_stream()};
    unsigned sum = 0;
    uintptr_t low_bits = 0;
    for (int round = 0; round < rounds; round++) {
        cudaStream_t stream = streams[round % 2];
        unsigned *word = nullptr;
        TRY(allocate((void **)&word, 4 + round % 4 * 700000, stream));
        low_bits |= (uintptr_t)word % 512;
        write_late<<<1, 1, 0, stream>>>(word, round, 0);
        sum += read_word(word, stream);
        TRY(cudaStreamSynchronize(streams[1 - round % 2]));
        sum += read_word(word, stream);
        write_late<<<1, 1, 0, stream>>>(word, ~0U, late_cycles);
        TRY(release(word, stream));
    }
    TRY(cudaDeviceSynchronize());
    printf("%s: sum %u, low bits %zu\n", name, sum, (size_t)low_bits);
}

void reuse_each_kind()
{
    reuse(
        "device", 110, [](void **ptr, size_t bytes, cudaStream_t) { return cudaMalloc(ptr, bytes); },
        [](void *ptr, cudaStream_t) { return cudaFree(ptr); });
    reuse(
        "pinned", 20, [](void **ptr, size_t bytes, cudaStream_t) { return cudaMallocHost(ptr, bytes); },
        [](void *ptr, cudaStream_t) { return cudaFreeHost(ptr); });
    reuse(
        "ordered", 40,
        [](void **ptr, size_t bytes, cudaStream_t on) { return cudaMallocAsync(ptr, bytes, on); },
        cudaFreeAsync);
}

void allocate_on_threads()
{
    std::vector<unsigned> sums(8);
    std::vector<std::thread> threads;
    for (unsigned &sum : sums) {
        threads.emplace_back([&sum] {
            for (unsigned round = 0; round < 30; round++) {
                unsigned *word = nullptr;
                TRY(cudaMallocAsync(&word, 4096, 0));
                write_late<<<1, 1>>>(word, round, 1000);
                sum += read_word(word, 0);
                TRY(cudaFreeAsync(word, 0));
            }
            TRY(cudaStreamSynchronize(0));
        });
    }
    for (size_t i = 0; i < threads.size(); i++) {
        threads[i].join();
        printf("%u%c", sums[i], i + 1 < threads.size() ? ' ' : '\n');
    }
}

void show_attributes(const char *name, const void *ptr)
{
    cudaPointerAttributes found{};
    TRY(cudaPointerGetAttributes(&found, ptr));
    printf("%s: type %d, device %d, %d %d\n", name, found.type, found.device, found.devicePointer == ptr,
           found.hostPointer == ptr);
}

void make_odd_calls()
{
    char *plain = nullptr, *ordered = nullptr, *pinned = nullptr, *other = nullptr;
    size_t pitch = 0;
    cudaIpcMemHandle_t handle;
    TRY(cudaMalloc(&plain, mib));
    TRY(cudaMallocAsync(&ordered, mib, 0));
    TRY(cudaHostAlloc(&pinned, mib, cudaHostAllocDefault));
    show_attributes("plain", plain + 8);
    show_attributes("ordered", ordered + 8);
    show_attributes("pinned", pinned + 8);
    SHOW(cudaIpcGetMemHandle(&handle, ordered));
    SHOW(cudaMalloc(&other, 0));
    SHOW(cudaMallocAsync(&other, 0, 0));
    SHOW(cudaMalloc(&other, mib * mib));
    SHOW(cudaMallocAsync(&other, mib * mib, 0));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(plain + 512));
    SHOW(cudaFreeHost(plain));
    SHOW(cudaFreeAsync(plain, 0));
    TRY(cudaDeviceSynchronize());
    SHOW(cudaFree(ordered));
    SHOW(cudaFreeHost(pinned));
    SHOW(cudaFreeHost(pinned));
    TRY(cudaMalloc(&plain, mib));
    SHOW(cudaFree(plain));
    SHOW(cudaFree(plain));
    SHOW(cudaMallocPitch(&other, &pitch, 1000, 10));
    SHOW(cudaFree(other));
    SHOW(cudaMallocManaged(&other, 4096));
    SHOW(cudaFree(other));
}

void capture_a_graph()
{
    cudaStream_t stream = new_stream();
    unsigned *result = nullptr, *scratch = nullptr, *earlier = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    TRY(cudaMallocAsync(&result, 4, stream));
    TRY(cudaMalloc(&earlier, 4));
    TRY(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    TRY(cudaMallocAsync(&scratch, 4, stream));
    write_late<<<1, 1, 0, stream>>>(scratch, 77, 0);
    TRY(cudaMemcpyAsync(result, scratch, 4, cudaMemcpyDefault, stream));
    TRY(cudaFreeAsync(scratch, stream));
    std::thread([earlier] { SHOW(cudaFree(earlier)); }).join();
    TRY(cudaStreamEndCapture(stream, &graph));
    TRY(cudaGraphInstantiate(&executable, graph, 0));
    TRY(cudaGraphLaunch(executable, stream));
    printf("graph: %u\n", read_word(result, stream));

    TRY(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW(cudaFreeAsync(result, stream));
    SHOW(cudaMalloc(&earlier, 4));
    SHOW(cudaStreamEndCapture(stream, &graph));
}

} // namespace

int main()
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    reuse_each_kind();
    allocate_on_threads();
    make_odd_calls();
    capture_a_graph();
    TRY(cudaDeviceReset());
    reuse_each_kind();
}
