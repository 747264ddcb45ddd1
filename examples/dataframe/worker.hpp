// A child process that runs one allocator's trials, so that a crash or a hang is an outcome like any other.
// It serves many trials, because starting CUDA takes longer than a trial does.
#ifndef DATAFRAME_WORKER_HPP
#define DATAFRAME_WORKER_HPP

#include "trial.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <system_error>

namespace dataframe
{

using clock = std::chrono::steady_clock;

class worker
{
  public:
    worker() = default;
    worker(const worker &) = delete;
    worker &operator=(const worker &) = delete;
    ~worker()
    {
        stop();
    }

    [[nodiscard]] bool running() const
    {
        return pid_ > 0;
    }

    // Starts the process if there is none. The caller must have one thread, and must not have used CUDA.
    void send(const trial_runner &run, const trial &request)
    {
        if (!running())
            start(run);
        ::send(socket_, &request, sizeof request, MSG_NOSIGNAL); // receive() finds out if the process is dead
    }

    // After anything worse than running out of memory the process is not trusted again.
    outcome receive(clock::time_point deadline)
    {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - clock::now());
        pollfd reply{socket_, POLLIN, 0};
        if (poll(&reply, 1, static_cast<int>(std::max<std::int64_t>(left.count(), 0))) == 0) {
            stop();
            return ended(ending::hung, "no answer in time");
        }
        outcome result;
        if (recv(socket_, &result, sizeof result, 0) != sizeof result) {
            const int status = stop();
            return ended(ending::crashed, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
        }
        if (result.end != ending::finished && result.end != ending::out_of_memory)
            stop();
        return result;
    }

  private:
    void start(const trial_runner &run)
    {
        int ends[2];
        std::fflush(nullptr);
        if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0 || (pid_ = fork()) < 0)
            throw std::system_error(errno, std::generic_category(), "cannot start a worker");
        if (pid_ == 0) {
            close(ends[0]);
            serve(run, ends[1]);
        }
        close(ends[1]);
        socket_ = ends[0];
    }

    [[noreturn]] static void serve(const trial_runner &run, int parent) noexcept
    {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        trial request{};
        while (recv(parent, &request, sizeof request, 0) == sizeof request) {
            const outcome result = run(request);
            ::send(parent, &result, sizeof result, MSG_NOSIGNAL);
        }
        _exit(0);
    }

    int stop()
    {
        int status = 0;
        if (running()) {
            kill(pid_, SIGKILL);
            waitpid(pid_, &status, 0);
            close(socket_);
            pid_ = 0;
        }
        return status;
    }

    pid_t pid_ = 0;
    int socket_ = -1;
};

} // namespace dataframe

#endif
