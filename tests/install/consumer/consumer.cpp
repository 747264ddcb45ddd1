// A user's C++ program.
#include <forebay/forebay.hpp>

#include <cstdio>

int main()
{
    try {
        forebay::pool pool("limit=1GiB");
        forebay::buffer buffer(pool, 1);
        unsigned char byte = 0;
        forebay::check(forebay_fill(buffer.data(), 42, 1, nullptr));
        forebay::check(forebay_copy_sync(&byte, buffer.data(), 1, nullptr));
        std::printf("read back %d\n", byte);
        return 0;
    } catch (const std::exception &error) {
        std::puts(error.what());
        return 1;
    }
}
