/* The parent's side of a worker: start it, ask it within a time limit, end it. */
#include "harness/worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* On top of a turn's limit, for making the context and loading the module. */
static const double start_seconds = 30;

static struct worker {
    pid_t pid;
    int socket;
    bool has_answered;
} workers[ENTRANT_COUNT];

bool worker_runs(enum entrant_id id)
{
    return workers[id].pid != 0;
}

static void worker_start(enum entrant_id id)
{
    int ends[2];
    (void)fflush(NULL);
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0 ? fork() : -1;
    if (pid < 0) {
        bench_fail("cannot start a worker: %s", strerror(errno));
    }
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, STDOUT_FILENO); /* a peer's logging stays out of the tables */
        close(ends[0]);
        worker_serve(id, ends[1]);
    }
    close(ends[1]);
    workers[id] = (struct worker){pid, ends[0], false};
}

static bool readable_within(const struct worker *worker, double seconds)
{
    struct pollfd watched = {.fd = worker->socket, .events = POLLIN};
    return poll(&watched, 1, (int)(seconds * 1000)) > 0;
}

/* Gives its wait status. */
static int worker_end(struct worker *worker)
{
    int status = 0;
    kill(worker->pid, SIGKILL);
    waitpid(worker->pid, &status, 0);
    close(worker->socket);
    *worker = (struct worker){0};
    return status;
}

void worker_send(enum entrant_id id, struct request request)
{
    if (!worker_runs(id)) {
        worker_start(id);
    }
    send(workers[id].socket, &request, sizeof request, MSG_NOSIGNAL);
}

struct reply worker_receive(enum entrant_id id, double limit_seconds)
{
    struct worker *worker = &workers[id];
    double seconds = limit_seconds + (worker->has_answered ? 0 : start_seconds);
    struct reply reply = {0};
    if (!readable_within(worker, seconds)) {
        worker_end(worker);
        reply.status = TIMED_OUT;
        (void)snprintf(reply.cause, sizeof reply.cause, "no answer in %g s", seconds);
    } else if (recv(worker->socket, &reply, sizeof reply, 0) != sizeof reply) {
        int status = worker_end(worker);
        reply.status = CRASHED;
        (void)snprintf(reply.cause, sizeof reply.cause, "%s",
                       WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
    } else if (reply.status != DONE) {
        worker_end(worker);
    } else {
        worker->has_answered = true;
    }
    return reply;
}

void workers_stop(void)
{
    /* They exit by themselves where they can, so that a profiler in them writes its output. */
    for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
        if (worker_runs(id)) {
            worker_send(id, (struct request){.kind = QUIT});
        }
    }
    for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
        if (worker_runs(id)) {
            readable_within(&workers[id], plan.timeout_seconds);
            worker_end(&workers[id]);
        }
    }
}
