#ifndef FOREBAY_PYTHON_TORCH_FIGURES_H
#define FOREBAY_PYTHON_TORCH_FIGURES_H

namespace forebay_torch
{

// library is a dlopen handle that reaches libc10.so. Without that, no profiler is told.
void find_profiler(void *library);

} // namespace forebay_torch

#endif
