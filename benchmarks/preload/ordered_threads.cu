/* 16 threads of cudaMallocAsync and cudaFreeAsync on their per-thread streams. Each replaces a random one of
 * 256 blocks a thread, of log-uniform sizes from 256 B to 1 MiB. Usage: ordered_threads alone | mixed
 *
 * In "mixed" every 4th block gets a kernel, and is freed by its own thread. The others go through one table
 * that all share, so most frees are foreign; the driver would need an event for each if they had work.
 *
 * For each line on stdin it runs for a while, and prints the seconds a pair, the number of blocks whose word
 * was wrong, and the pool's peak of reserved bytes beside the most live bytes that it saw. */
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cuda_runtime.h>
#include <pthread.h>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#define TRY(call) expect_success(call, #call)

namespace
{

constexpr int thread_count = 16;
constexpr int slots_each = 256;
constexpr int size_count = 4099;
constexpr std::chrono::milliseconds run_time(200);

struct block {
    unsigned *word;
    unsigned bytes;
    unsigned tag;
};

struct alignas(128) worker {
    std::atomic<long long> live_bytes{0};
    long long pairs = 0;
    std::vector<block> own;
    block *spare = nullptr; /* what it will swap into the shared table */
};

bool mixed;
unsigned *wrong_words;
std::vector<unsigned> sizes(size_count);
std::vector<std::atomic<block *>> shared(thread_count *slots_each * 3 / 4);
worker workers[thread_count];
std::atomic<bool> running, ending;
pthread_barrier_t barrier;

void expect_success(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", call, cudaGetErrorName(error));
        _Exit(EXIT_FAILURE);
    }
}

__global__ void hand_on(block old, block fresh, unsigned *wrong)
{
    if (old.word && *old.word != old.tag)
        atomicAdd(wrong, 1);
    *fresh.word = fresh.tag;
}

void replace_one(worker &self, unsigned choice)
{
    block fresh{nullptr, sizes[choice % size_count], choice};
    block old;
    TRY(cudaMallocAsync(&fresh.word, fresh.bytes, cudaStreamPerThread));
    if (mixed && self.pairs % 4) {
        *self.spare = fresh;
        self.spare = shared[(choice >> 8) % shared.size()].exchange(self.spare);
        old = *self.spare;
    } else {
        old = std::exchange(self.own[(choice >> 8) % self.own.size()], fresh);
        if (mixed)
            hand_on<<<1, 1, 0, cudaStreamPerThread>>>(old, fresh, wrong_words);
    }
    if (old.word)
        TRY(cudaFreeAsync(old.word, cudaStreamPerThread));
    long long live_bytes = self.live_bytes.load(std::memory_order_relaxed) + fresh.bytes - old.bytes;
    self.live_bytes.store(live_bytes, std::memory_order_relaxed); /* only this thread writes it */
    self.pairs++;
}

void work(int index)
{
    worker &self = workers[index];
    std::minstd_rand random(index + 1);
    self.own.resize(mixed ? slots_each / 4 : slots_each);
    self.spare = new block{};
    for (;;) {
        pthread_barrier_wait(&barrier);
        if (ending)
            return;
        while (running.load(std::memory_order_relaxed))
            replace_one(self, random());
        TRY(cudaStreamSynchronize(cudaStreamPerThread));
        pthread_barrier_wait(&barrier);
    }
}

double run_once(long long &peak_live_bytes)
{
    auto start = std::chrono::steady_clock::now();
    running = true;
    pthread_barrier_wait(&barrier);
    while (std::chrono::steady_clock::now() - start < run_time) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        long long live_bytes = 0;
        for (const worker &each : workers)
            live_bytes += each.live_bytes;
        peak_live_bytes = std::max(peak_live_bytes, live_bytes);
    }
    running = false;
    pthread_barrier_wait(&barrier);
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    long long pairs = 0;
    for (worker &each : workers)
        pairs += std::exchange(each.pairs, 0);
    return time.count() / (double)pairs;
}

} // namespace

int main(int argc, char **argv)
{
    mixed = argc > 1 && strcmp(argv[1], "mixed") == 0;
    cudaMemPool_t pool = nullptr;
    unsigned long long most_bytes = ~0ULL;
    TRY(cudaMallocHost(&wrong_words, sizeof *wrong_words));
    TRY(cudaDeviceGetDefaultMemPool(&pool, 0));
    TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &most_bytes));
    *wrong_words = 0;
    std::mt19937 random(1);
    for (unsigned &bytes : sizes)
        bytes = (unsigned)std::exp2(std::uniform_real_distribution<>(8, 20)(random));
    for (auto &slot : shared)
        slot = new block{};

    std::vector<std::thread> threads;
    pthread_barrier_init(&barrier, nullptr, thread_count + 1);
    for (int index = 0; index < thread_count; index++)
        threads.emplace_back(work, index);
    long long peak_live_bytes = 0;
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        double seconds = run_once(peak_live_bytes);
        TRY(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &most_bytes));
        printf("%.6g %u %lld %llu\n", seconds, *wrong_words, peak_live_bytes, most_bytes);
        fflush(stdout);
    }
    ending = true;
    pthread_barrier_wait(&barrier);
    for (std::thread &thread : threads)
        thread.join();
}
