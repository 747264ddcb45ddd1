/* Two processes on one GPU swap blocks through UCX, and check every word. Each round frees its blocks, so
 * UCX's registration caches meet the same addresses again with new bytes behind them. */
#include "blocks.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

enum { ROUNDS = 6, LIMIT_S = 100 };

static ucp_context_h ucx;
static ucp_worker_h worker;

static void finish(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_ERR(request))
        TRY(UCS_PTR_STATUS(request));
    if (!request)
        return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    TRY(ucp_request_check_status(request));
    ucp_request_free(request);
}

static ucp_ep_h connect_over(int link)
{
    static char theirs[1 << 16];
    ucp_address_t *ours = NULL;
    ucp_ep_h endpoint = NULL;
    size_t bytes = 0;
    TRY(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, NULL,
                 &ucx));
    TRY(ucp_worker_create(ucx, &(ucp_worker_params_t){0}, &worker));
    TRY(ucp_worker_get_address(worker, &ours, &bytes));
    TRY(write(link, ours, bytes) <= 0 || read(link, theirs, sizeof theirs) <= 0);
    TRY(ucp_ep_create(worker,
                      &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                         .address = (const ucp_address_t *)theirs},
                      &endpoint));
    return endpoint;
}

/* The other process may need this one's progress until it has got as far. */
static void meet(int link)
{
    char byte = 0;
    TRY(write(link, &byte, 1) != 1);
    for (ssize_t got = -1; got != 1; got = recv(link, &byte, 1, MSG_DONTWAIT)) {
        TRY(got == 0);
        ucp_worker_progress(worker);
    }
}

static unsigned first_word(unsigned round, unsigned rank)
{
    return (2 * round + rank) << 24;
}

static void swap_blocks(struct source source, int link, unsigned rank)
{
    const ucp_request_param_t defaults = {0};
    ucp_ep_h endpoint = connect_over(link);
    for (unsigned round = 0; round < ROUNDS; round++) {
        void *neighbour = take_block(source), *sent = take_block(source), *received = take_block(source);
        write_words(neighbour, 1U << 31);
        write_words(sent, first_word(round, rank));
        ucs_status_ptr_t receive = ucp_tag_recv_nbx(worker, received, BLOCK_BYTES, round, ~0ULL, &defaults);
        finish(ucp_tag_send_nbx(endpoint, sent, BLOCK_BYTES, round, &defaults));
        finish(receive);
        meet(link);
        expect_words(received, first_word(round, !rank));
        expect_words(neighbour, 1U << 31);
        give_block(source, sent);
        give_block(source, neighbour);
        give_block(source, received);
    }
    finish(ucp_ep_close_nbx(endpoint, &defaults));
    meet(link);
    ucp_worker_destroy(worker);
    ucp_cleanup(ucx);
}

int main(int count, char **arguments)
{
    int links[2], status = 0;
    CUcontext context = NULL;
    TRY(count < 2 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, links));
    pid_t child = fork();
    TRY(child < 0);
    unsigned rank = child == 0;
    close(links[!rank]);
    alarm(LIMIT_S);
    TRY(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    swap_blocks(source_from(arguments), links[rank], rank);
    if (child) {
        TRY(waitpid(child, &status, 0) != child || status);
        printf("%d rounds arrived whole\n", ROUNDS);
    }
    return 0;
}
