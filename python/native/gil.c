#include "gil.h"

#include "stable_abi.h"

#include <forebay/forebay.h>
#include <stdbool.h>

/* True from gil_begin_call until the GIL is released. It is false in the calls of other libraries, which
 * reach the same hook and manage the GIL themselves. */
static _Thread_local bool may_release;
static _Thread_local PyThreadState *released_state;

static void release(void)
{
    if (!may_release)
        return;
    may_release = false;
    released_state = PyEval_SaveThread();
}

void gil_begin_call(void)
{
    may_release = true;
}

void gil_end_call(void)
{
    if (may_release)
        may_release = false;
    else
        PyEval_RestoreThread(released_state);
}

FOREBAY_API void forebay_python_set_wait_hook(void)
{
    forebay_set_wait_hook(release);
}

/* The handler of every pool that has a Python one, which is passed as user. No Python code may run while
 * may_release is true: it could release the GIL and call the pool, and the hook would release it again. */
FOREBAY_API forebay_oom_answer forebay_python_handler(forebay_pool *pool, size_t bytes, unsigned attempt,
                                                      void *user)
{
    release();
    return ((forebay_oom_handler)user)(pool, bytes, attempt, NULL);
}
