/* NCCL passes registered blocks round a ring of up to two GPUs, inside captured graphs, and every word is
 * checked. With one GPU the rank sends to itself, so no other device maps the blocks. */
#include "blocks.h"

#include <algorithm>
#include <cuda_runtime.h>
#include <nccl.h>
#include <unistd.h>

constexpr unsigned most_ranks = 2, rounds = 4, launches = 3, limit_s = 150;

struct rank {
    struct source source;
    cudaStream_t stream;
    cudaGraphExec_t graph;
    void *neighbour, *sent, *received, *registrations[2];
};

static rank ranks[most_ranks];
static ncclComm_t ring[most_ranks];
static int rank_count;

template <class Action> static void on_each_rank(Action action)
{
    for (int i = 0; i < rank_count; i++) {
        TRY(cudaSetDevice(i));
        action(ranks[i], i);
    }
}

static void pass_on()
{
    TRY(ncclGroupStart());
    on_each_rank([](rank &self, int i) {
        TRY(ncclSend(self.sent, BLOCK_WORDS, ncclUint32, (i + 1) % rank_count, ring[i], self.stream));
        TRY(ncclRecv(self.received, BLOCK_WORDS, ncclUint32, (i + 1) % rank_count, ring[i], self.stream));
    });
    TRY(ncclGroupEnd());
}

static void capture()
{
    on_each_rank(
        [](rank &self, int) { TRY(cudaStreamBeginCapture(self.stream, cudaStreamCaptureModeRelaxed)); });
    pass_on();
    on_each_rank([](rank &self, int) {
        cudaGraph_t graph = nullptr;
        TRY(cudaStreamEndCapture(self.stream, &graph));
        TRY(cudaGraphInstantiateWithFlags(&self.graph, graph, 0));
        TRY(cudaGraphDestroy(graph));
    });
}

static void launch_and_check(unsigned turn)
{
    on_each_rank([=](rank &self, int i) { write_words(self.sent, (turn * most_ranks + i) << 24); });
    on_each_rank([](rank &self, int) { TRY(cudaGraphLaunch(self.graph, self.stream)); });
    on_each_rank([](rank &self, int) { TRY(cudaStreamSynchronize(self.stream)); });
    on_each_rank([=](rank &self, int i) {
        expect_words(self.received, (turn * most_ranks + (i + 1) % rank_count) << 24);
        expect_words(self.neighbour, 1U << 31);
    });
}

/* Even rounds register the blocks by a call. Odd ones leave it to NCCL, which does so for a capture. */
static void play(unsigned round)
{
    on_each_rank([=](rank &self, int i) {
        for (void **block : {&self.neighbour, &self.sent, &self.received})
            *block = take_block(self.source);
        write_words(self.neighbour, 1U << 31);
        if (round % 2 == 0) {
            TRY(ncclCommRegister(ring[i], self.sent, BLOCK_BYTES, &self.registrations[0]));
            TRY(ncclCommRegister(ring[i], self.received, BLOCK_BYTES, &self.registrations[1]));
        }
    });
    capture();
    for (unsigned launch = 0; launch < launches; launch++)
        launch_and_check(round * launches + launch);
    on_each_rank([=](rank &self, int i) {
        TRY(cudaGraphExecDestroy(self.graph));
        for (void *registration : self.registrations)
            if (round % 2 == 0)
                TRY(ncclCommDeregister(ring[i], registration));
        for (void *block : {self.sent, self.neighbour, self.received})
            give_block(self.source, block);
    });
}

int main(int count, char **arguments)
{
    alarm(limit_s);
    TRY(count < 2 || cudaGetDeviceCount(&rank_count));
    rank_count = std::min<int>(rank_count, most_ranks);
    TRY(ncclCommInitAll(ring, rank_count, nullptr));
    on_each_rank([=](rank &self, int) {
        TRY(cudaStreamCreateWithFlags(&self.stream, cudaStreamNonBlocking));
        self.source = source_from(arguments);
    });
    for (unsigned round = 0; round < rounds; round++)
        play(round);
    printf("%u rounds on %d ranks arrived whole\n", rounds, rank_count);
}
