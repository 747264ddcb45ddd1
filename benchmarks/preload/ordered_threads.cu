/* 16 threads of cudaMallocAsync and cudaFreeAsync on their per-thread streams. Each replaces a random one of
 * 256 blocks a thread, of log-uniform sizes from 256 B to 1 MiB. Usage: ordered_threads alone | mixed
 *
 * In "mixed" the blocks pass between threads in batches of 64. A thread takes a batch from a shared table,
 * makes its stream wait for the batch's event, as the driver requires, and replaces the blocks four at a
 * time: one kernel checks the four that another thread wrote and writes the four new ones. So a kernel is
 * still queued on every block that is freed, and about 15 frees in 16 are foreign.
 *
 * For each line on stdin it runs for a while, and prints the seconds a pair, the number of blocks whose words
 * were wrong, and the pool's peak of reserved bytes beside the most live bytes that it saw. */
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_runtime.h>
#include <iterator>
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
constexpr int blocks_a_kernel = 4;
constexpr int blocks_a_batch = 64;
constexpr int size_count = 4099;
constexpr std::chrono::milliseconds run_time(200);

struct block {
    unsigned *words;
    unsigned bytes;
    unsigned tag; /* in its first and last word */
};

struct group {
    block blocks[blocks_a_kernel];
};

struct batch {
    group groups[blocks_a_batch / blocks_a_kernel];
    cudaEvent_t written;
};

struct alignas(128) worker {
    std::atomic<long long> live_bytes{0}; /* only its own thread writes it */
    long long pairs = 0;
    std::minstd_rand random;
    block own[slots_each] = {};
    batch *in_hand = nullptr;
};

bool mixed;
unsigned *wrong_words;
std::vector<unsigned> sizes(size_count);
std::atomic<batch *> shared[thread_count * (slots_each / blocks_a_batch - 1)];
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

__global__ void hand_on(group olds, group freshes, unsigned *wrong)
{
    block old = olds.blocks[threadIdx.x], fresh = freshes.blocks[threadIdx.x];
    if (old.words && (old.words[0] != old.tag || old.words[old.bytes / 4 - 1] != old.tag))
        atomicAdd(wrong, 1);
    fresh.words[0] = fresh.words[fresh.bytes / 4 - 1] = fresh.tag;
}

batch *new_batch()
{
    batch *made = new batch{};
    TRY(cudaEventCreateWithFlags(&made->written, cudaEventDisableTiming));
    return made;
}

void count_live(worker &self, long long bytes)
{
    self.live_bytes.store(self.live_bytes.load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
}

block allocate(worker &self)
{
    unsigned choice = self.random();
    block fresh{nullptr, sizes[choice % size_count], choice};
    TRY(cudaMallocAsync(&fresh.words, fresh.bytes, cudaStreamPerThread));
    count_live(self, fresh.bytes);
    return fresh;
}

void release(worker &self, block old)
{
    if (!old.words)
        return;
    TRY(cudaFreeAsync(old.words, cudaStreamPerThread));
    count_live(self, -(long long)old.bytes);
    self.pairs++;
}

void replace_own_block(worker &self)
{
    block fresh = allocate(self);
    release(self, std::exchange(self.own[(fresh.tag >> 8) % slots_each], fresh));
}

void replace_shared_batch(worker &self)
{
    self.in_hand = shared[self.random() % std::size(shared)].exchange(self.in_hand);
    TRY(cudaStreamWaitEvent(cudaStreamPerThread, self.in_hand->written));
    for (group &slots : self.in_hand->groups) {
        group old = slots;
        for (block &fresh : slots.blocks)
            fresh = allocate(self);
        hand_on<<<1, blocks_a_kernel, 0, cudaStreamPerThread>>>(old, slots, wrong_words);
        for (block each : old.blocks)
            release(self, each);
    }
    TRY(cudaEventRecord(self.in_hand->written, cudaStreamPerThread));
}

void work(int index)
{
    worker &self = workers[index];
    self.random.seed(index + 1);
    self.in_hand = new_batch();
    for (;;) {
        pthread_barrier_wait(&barrier);
        if (ending)
            return;
        while (running.load(std::memory_order_relaxed))
            mixed ? replace_shared_batch(self) : replace_own_block(self);
        TRY(cudaGetLastError());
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
        slot = new_batch();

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
