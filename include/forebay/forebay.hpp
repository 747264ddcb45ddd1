// C++17 owners for the C interface: a pool and a buffer. This header needs no CUDA header.
//
// Stream 0 means different things in different translation units, and the linker keeps one copy of an inline
// function. So each class that takes streams has the meaning as a template argument, and its usual name is
// an alias for the meaning of the translation unit that spells it.
#ifndef FOREBAY_FOREBAY_HPP
#define FOREBAY_FOREBAY_HPP

#include <forebay/forebay.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

namespace forebay
{

// ---- Errors ----

// Any failure but running out of memory.
class FOREBAY_API error : public std::runtime_error
{
  public:
    error(forebay_status status, const std::string &message) : std::runtime_error(message), status_(status)
    {
    }
    [[nodiscard]] forebay_status status() const noexcept
    {
        return status_;
    }

  private:
    forebay_status status_;
};

class FOREBAY_API out_of_memory : public std::bad_alloc
{
  public:
    explicit out_of_memory(const char *message) : message_(std::make_shared<std::string>(message))
    {
    }
    [[nodiscard]] const char *what() const noexcept override
    {
        return message_->c_str();
    }

  private:
    std::shared_ptr<const std::string> message_; // shared, so that copying the exception cannot throw
};

// Whether freeing other blocks could cure this status.
constexpr bool is_out_of_memory(forebay_status status) noexcept
{
    return status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN;
}

// Throws the failure of the C call that this thread has just made.
inline void check(forebay_status status)
{
    if (is_out_of_memory(status))
        throw out_of_memory(forebay_last_error());
    if (status != FOREBAY_OK)
        throw error(status, forebay_last_error());
}

// Destructors and deallocate() cannot throw. When their free fails they call this handler, if it is set.
using free_failure_handler = void (*)(forebay_status status, const char *message) noexcept;
FOREBAY_API inline std::atomic<free_failure_handler> on_free_failure{nullptr};

// ---- Stream 0 ----

enum class default_stream { legacy, per_thread };

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
constexpr default_stream this_default_stream = default_stream::per_thread;
#else
constexpr default_stream this_default_stream = default_stream::legacy;
#endif

// A handle that means the same in every translation unit.
template <default_stream Zero> forebay_stream resolve(forebay_stream stream) noexcept
{
    if (stream != nullptr)
        return stream;
    return Zero == default_stream::per_thread ? FOREBAY_STREAM_PER_THREAD : FOREBAY_STREAM_LEGACY;
}

namespace detail
{

inline void free_or_report(forebay_pool *from, void *ptr, forebay_stream resolved) noexcept
{
    if (ptr == nullptr)
        return;
    const forebay_status status = (forebay_free)(from, ptr, resolved);
    if (status == FOREBAY_OK)
        return;
    if (const free_failure_handler handler = on_free_failure.load())
        handler(status, forebay_last_error());
}

} // namespace detail

// ---- Pools ----

// A handle to a pool. Copies share it. Blocks that outlive the last owner stay valid and may be freed.
class pool
{
  public:
    // Makes a pool from options such as "device=0,limit=8GiB".
    explicit pool(const std::string &options)
    {
        forebay_pool *made = nullptr;
        check(forebay_pool_create(options.c_str(), &made));
        handle_.reset(made, forebay_pool_destroy);
    }

    // Refers to a pool that someone else owns. Copies of such a handle touch no shared counter.
    pool(forebay_pool *borrowed) noexcept : handle_(std::shared_ptr<void>(), borrowed)
    {
    }

    // The default pool of a device, which the whole process shares.
    static pool of_device(int device = FOREBAY_CURRENT_DEVICE)
    {
        forebay_pool *found = nullptr;
        check(forebay_default_pool(device, &found));
        return found;
    }

    [[nodiscard]] forebay_pool *get() const noexcept
    {
        return handle_.get();
    }

    [[nodiscard]] forebay_stats stats() const
    {
        forebay_stats counters{};
        counters.size = sizeof counters;
        check(forebay_pool_stats(get(), &counters));
        return counters;
    }

    // As forebay_pool_trim: it waits on the host.
    void trim(std::size_t keep_bytes = 0) const
    {
        check(forebay_pool_trim(get(), keep_bytes));
    }

    friend bool operator==(const pool &left, const pool &right) noexcept
    {
        return left.get() == right.get();
    }
    friend bool operator!=(const pool &left, const pool &right) noexcept
    {
        return left.get() != right.get();
    }

  private:
    std::shared_ptr<forebay_pool> handle_;
};

// ---- Buffers ----

// Owns one uninitialised block. It may be destroyed on any thread, and after its stream or its pool: the
// block is freed on the stream that allocated it.
template <default_stream Zero> class basic_buffer
{
  public:
    basic_buffer() noexcept = default;

    // Safe for work queued on stream from now on. Throws out_of_memory or error.
    basic_buffer(const pool &from, std::size_t bytes, forebay_stream stream = nullptr)
        : pool_(from.get()), bytes_(bytes)
    {
        check((forebay_alloc)(pool_, bytes, resolve<Zero>(stream), &data_));
    }

    basic_buffer(const basic_buffer &) = delete;
    basic_buffer &operator=(const basic_buffer &) = delete;

    basic_buffer(basic_buffer &&other) noexcept
    {
        take(other);
    }

    // Takes over a buffer from code in which stream 0 has the other meaning.
    template <default_stream Other> basic_buffer(basic_buffer<Other> &&other) noexcept
    {
        take(other);
    }

    basic_buffer &operator=(basic_buffer &&other) noexcept
    {
        if (this != &other) {
            detail::free_or_report(pool_, data_, FOREBAY_STREAM_ORIGIN);
            take(other);
        }
        return *this;
    }

    ~basic_buffer()
    {
        detail::free_or_report(pool_, data_, FOREBAY_STREAM_ORIGIN);
    }

    template <class T = void> [[nodiscard]] T *data() const noexcept
    {
        return static_cast<T *>(data_);
    }

    // In bytes.
    [[nodiscard]] std::size_t size() const noexcept
    {
        return bytes_;
    }

    // As forebay_use: the free will wait for this stream too.
    void use(forebay_stream stream) const
    {
        if (data_ != nullptr)
            check((forebay_use)(pool_, data_, resolve<Zero>(stream)));
    }

    // Frees now, as forebay_free does on stream. If that throws, the buffer keeps a block that is still live.
    void free(forebay_stream stream = FOREBAY_STREAM_ORIGIN)
    {
        if (data_ == nullptr)
            return;
        const forebay_status status = (forebay_free)(pool_, data_, resolve<Zero>(stream));
        if (status == FOREBAY_OK || status == FOREBAY_E_CORRUPTED)
            static_cast<void>(release());
        check(status);
    }

    // Gives the block up to the caller, who must pass it to forebay_free.
    [[nodiscard]] void *release() noexcept
    {
        bytes_ = 0;
        return std::exchange(data_, nullptr);
    }

  private:
    template <default_stream> friend class basic_buffer;

    template <default_stream Other> void take(basic_buffer<Other> &other) noexcept
    {
        pool_ = other.pool_;
        bytes_ = other.bytes_;
        data_ = other.release();
    }

    forebay_pool *pool_ = nullptr; // not counted: a live block keeps its pool's records alive
    void *data_ = nullptr;
    std::size_t bytes_ = 0;
};

using buffer = basic_buffer<this_default_stream>;

} // namespace forebay

#endif
