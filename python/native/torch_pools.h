#ifndef FOREBAY_PYTHON_TORCH_POOLS_H
#define FOREBAY_PYTHON_TORCH_POOLS_H

#include <forebay/forebay.h>

namespace forebay_torch
{

// other_pool serves every other device, and this one too if pool is NULL.
void set_pools(forebay_pool *pool, int device, forebay_pool *(*other_pool)(int device));
void throw_unless_ok(forebay_status status);

} // namespace forebay_torch

#endif
