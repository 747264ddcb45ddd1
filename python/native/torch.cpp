// The functions behind PyTorch's pluggable allocator, which serves where forebay's own cannot be compiled.
// PyTorch does not check for NULL, so a failure must be a C++ exception. Nothing in this library needs
// PyTorch's headers or libraries, so one build serves all its versions.
#include "_torch_native/hook.h"
#include "torch_figures.h"
#include "torch_pools.h"

#include <cxxabi.h>
#include <dlfcn.h>

#include <functional>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <tuple>
#include <typeinfo>
#include <utility>

using namespace forebay_torch;

namespace
{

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

} // namespace

extern "C" {

// c10_library is a dlopen handle of libc10_cuda.so, or NULL. The rest is as for set_pools.
FOREBAY_API void forebay_torch_start(forebay_pool *pool, int device, forebay_pool *(*other_pool)(int device),
                                     void *c10_library)
{
    set_pools(pool, device, other_pool);
    out_of_memory_error.find(c10_library);
    find_profiler(c10_library);
}

FOREBAY_API void *forebay_torch_alloc(size_t bytes, int device, forebay_stream stream)
{
    void *ptr = nullptr;
    const forebay_status status = forebay_torch_take_block(bytes, device, stream, &ptr);
    if (is_refusal(status)) {
        const std::string message = std::string(refusal_opening) + forebay_last_error();
        forebay_torch_count_refusal(bytes, device);
        out_of_memory_error.raise(message);
    }
    throw_unless_ok(status);
    forebay_torch_count_alloc(ptr, bytes, device);
    return ptr;
}

FOREBAY_API void forebay_torch_free(void *ptr, size_t bytes, int device, forebay_stream /*stream*/)
{
    forebay_torch_count_free(ptr, bytes, device);
    forebay_torch_give_block(ptr, device);
}

// PyTorch's own allocator records on the stream at the free, so its callers already keep the stream until
// then. The tensor's memory may be another library's, which PyTorch's own allocator ignores too.
FOREBAY_API void forebay_torch_record_stream(void *ptr, forebay_stream stream)
{
    for (int device = 0; device < max_devices; device++) {
        forebay_pool *pool = forebay_torch_find_pool(device);
        if (pool != nullptr && forebay_block_find(pool, ptr, nullptr, nullptr) == FOREBAY_OK)
            return throw_unless_ok(forebay_use_alive(pool, ptr, stream));
    }
}

FOREBAY_API void forebay_torch_empty_cache()
{
    {
        const std::lock_guard<std::mutex> guard(captures().lock);
        if (!captures().open.empty())
            return; // a trim waits for the GPU
    }
    forebay_torch_trim();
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
