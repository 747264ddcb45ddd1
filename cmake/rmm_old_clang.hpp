// Clang before 15, and so clang-tidy 14, cannot read an attribute where RMM puts one: before a namespace's
// name. FindRMMWheel.cmake includes this file first in whatever is built against the wheel.
#if defined(__clang__) && __clang_major__ < 15
#include <rmm/detail/export.hpp>
#undef RMM_EXPORT
#define RMM_EXPORT
#endif
