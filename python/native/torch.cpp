// The functions behind PyTorch's pluggable allocator. PyTorch does not check for NULL, so a failure must be a
// C++ exception. Nothing here needs PyTorch's headers or libraries, so one build serves all its versions.
#include "hook_blocks.h"

#include <forebay/forebay.h>

#include <cxxabi.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <functional>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <tuple>
#include <typeinfo>
#include <utility>

namespace
{

constexpr int max_devices = 128; // c10::DeviceIndex is an int8_t

// Tensors are freed from static destructors too, so none of this state is ever destroyed.
std::atomic<forebay_pool *> pools[max_devices];
forebay_pool *(*pool_of_new_device)(int device);

using graph_pool_id = std::pair<unsigned long long, unsigned long long>; // c10::MempoolId_t

struct capture_list {
    std::mutex lock;
    std::multiset<std::tuple<int, graph_pool_id>> open; // each has one hold on the wide fences
};

capture_list &captures()
{
    static auto *list = new capture_list;
    return *list;
}

// c10::OutOfMemoryError adds nothing to c10::Error but its type, and only c10::Error's constructor is
// exported. So build that, and give the object the derived class's table of virtual functions.
struct torch_error_class {
    struct source_location {
        const char *function, *file;
        uint32_t line;
    };
    using virtual_function = void (*)(void *self);

    static constexpr size_t room_bytes = 1024; // c10::Error takes 136
    static constexpr int table_header = 2;     // the offset and type come before the functions

    void (*construct)(void *self, source_location location, std::string message);
    std::type_info *type;
    virtual_function *table;

    void find(void *library)
    {
        construct = reinterpret_cast<decltype(construct)>(dlsym(
            library,
            "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"));
        type = static_cast<std::type_info *>(dlsym(library, "_ZTIN3c1016OutOfMemoryErrorE"));
        table = static_cast<virtual_function *>(dlsym(library, "_ZTVN3c1016OutOfMemoryErrorE"));
    }

    [[noreturn]] void raise(const std::string &message) const
    {
        if (construct == nullptr || type == nullptr || table == nullptr)
            throw std::runtime_error(message);
        void *error = abi::__cxa_allocate_exception(room_bytes);
        construct(error, {"forebay_torch_alloc", "forebay", 0}, message);
        virtual_function *functions = table + table_header;
        *static_cast<virtual_function **>(error) = functions;
        abi::__cxa_throw(error, type, functions[0]); // the first is the destructor
    }
};

torch_error_class out_of_memory_error;

void check(forebay_status status)
{
    // Libraries that retry with a smaller batch look for these opening words.
    if (status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN)
        out_of_memory_error.raise(std::string("CUDA out of memory. forebay: ") + forebay_last_error());
    if (status != FOREBAY_OK)
        throw std::runtime_error(std::string("forebay: ") + forebay_last_error());
}

forebay_pool *first_use_of(int device)
{
    forebay_pool *pool = pool_of_new_device(device);
    if (pool == nullptr)
        throw std::runtime_error(std::string("forebay: no pool for device ") + std::to_string(device) + ": " +
                                 forebay_last_error());
    pools[device] = pool;
    return pool;
}

} // namespace

extern "C" {

// c10_library is a dlopen handle of libc10_cuda.so, or NULL. other_pool serves every other device, and this
// one too if pool is NULL.
FOREBAY_API void forebay_torch_start(forebay_pool *pool, int device, forebay_pool *(*other_pool)(int device),
                                     void *c10_library)
{
    pools[device] = pool;
    pool_of_new_device = other_pool;
    out_of_memory_error.find(c10_library);
}

FOREBAY_API void *forebay_torch_alloc(size_t bytes, int device, forebay_stream stream)
{
    forebay_pool *pool = pools[device];
    void *ptr = nullptr;
    check(hook_block_alloc(pool != nullptr ? pool : first_use_of(device), bytes, stream, &ptr));
    return ptr;
}

// PyTorch passes the allocating stream, from any thread, though an external stream may be gone by now.
FOREBAY_API void forebay_torch_free(void *ptr, size_t /*bytes*/, int device, forebay_stream /*stream*/)
{
    // A destructor cannot throw, and with debug=on the user has asked to hear of this.
    if (forebay_free(pools[device], ptr, FOREBAY_STREAM_ORIGIN) == FOREBAY_E_CORRUPTED)
        std::fprintf(stderr, "forebay: %s\n", forebay_last_error());
}

// PyTorch's own allocator records on the stream at the free, so its callers already keep the stream until
// then. The tensor's memory may be another library's, which PyTorch's own allocator ignores too.
FOREBAY_API void forebay_torch_record_stream(void *ptr, forebay_stream stream)
{
    for (forebay_pool *pool : pools)
        if (pool != nullptr && forebay_block_find(pool, ptr, nullptr, nullptr) == FOREBAY_OK)
            return check(forebay_use_alive(pool, ptr, stream));
}

FOREBAY_API void forebay_torch_empty_cache()
{
    {
        const std::lock_guard<std::mutex> guard(captures().lock);
        if (!captures().open.empty())
            return; // a trim waits for the GPU
    }
    for (forebay_pool *pool : pools)
        if (pool != nullptr)
            check(forebay_pool_trim(pool, 0));
}

FOREBAY_API void forebay_torch_set_memory_fraction(double /*fraction*/, int /*device*/)
{
    throw std::runtime_error("forebay: a pool's limit is set when it is made, as in "
                             "forebay.install(\"torch\", limit=\"50%\")");
}

// A capture need not allocate, so the pool may never see it. Until it ends, no pool may use a wide fence.
// NOLINTBEGIN(performance-unnecessary-value-param): PyTorch's signature.
FOREBAY_API void forebay_torch_begin_capture(int device, graph_pool_id id,
                                             std::function<bool(forebay_stream)>)
{
    const std::lock_guard<std::mutex> guard(captures().lock);
    captures().open.emplace(device, id);
    forebay_wide_fences_hold();
}
// NOLINTEND(performance-unnecessary-value-param)

FOREBAY_API void forebay_torch_end_capture(int device, graph_pool_id id)
{
    const std::lock_guard<std::mutex> guard(captures().lock);
    const auto capture = captures().open.find({device, id});
    if (capture == captures().open.end())
        return;
    captures().open.erase(capture);
    forebay_wide_fences_release();
}
}
