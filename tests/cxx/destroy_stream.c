/* The driver's table is C, so C++ cases destroy a stream through this. */
#include "test.h"

void destroy_stream(CUstream stream)
{
    CHECK_CUDA(driver.cuStreamDestroy(stream));
}
