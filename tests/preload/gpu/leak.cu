/* A Thrust program that loads a few large tables, and then keeps a small result from each batch until it runs
 * out of memory. */
#include <cstdio>
#include <list>
#include <new>
#include <thrust/device_vector.h>

namespace shop
{

using column = thrust::device_vector<char>;
constexpr std::size_t mib = 1 << 20;

__attribute__((noinline)) column load_table()
{
    return column(200 * mib);
}

__attribute__((noinline)) column summarise(const column &batch, int number)
{
    return column(batch.begin(), batch.begin() + 4 * mib + number % 5 * mib);
}

} // namespace shop

int main()
{
    std::list<shop::column> kept;
    try {
        for (int table = 0; table < 4; table++)
            kept.push_back(shop::load_table());
        for (int number = 0; number < 1000; number++)
            kept.push_back(shop::summarise(shop::column(96 * shop::mib), number));
    } catch (const std::bad_alloc &) {
        std::puts("out of memory");
    }
}
