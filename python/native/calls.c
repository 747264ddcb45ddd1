/* alloc and free as built-in functions bound to one pool: ctypes would spend several times the pool's own
 * time on their arguments. Both release the GIL, since a miss may wait for a thread that needs it. */
#include "stable_abi.h"

#include <forebay/forebay.h>

/* alloc(nbytes, stream): the address, or the status negated. */
static PyObject *call_alloc(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "alloc takes a size and a stream");
    size_t bytes = PyLong_AsSize_t(arguments[0]);
    if (bytes == (size_t)-1 && PyErr_Occurred())
        return NULL;
    forebay_stream stream = PyLong_AsVoidPtr(arguments[1]);
    if (!stream && PyErr_Occurred())
        return NULL;
    forebay_pool *pool = PyLong_AsVoidPtr(self);

    void *ptr = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    forebay_status status = forebay_alloc(pool, bytes, stream, &ptr);
    PyEval_RestoreThread(thread);
    return PyLong_FromSsize_t(status == FOREBAY_OK ? (ssize_t)ptr : -(ssize_t)status);
}

/* free(ptr, stream): the status. */
static PyObject *call_free(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "free takes an address and a stream");
    void *ptr = PyLong_AsVoidPtr(arguments[0]);
    if (!ptr)
        return PyErr_Occurred() ? NULL : PyLong_FromSsize_t(FOREBAY_OK);
    forebay_stream stream = PyLong_AsVoidPtr(arguments[1]);
    if (!stream && PyErr_Occurred())
        return NULL;
    forebay_pool *pool = PyLong_AsVoidPtr(self);

    PyThreadState *thread = PyEval_SaveThread();
    forebay_status status = forebay_free(pool, ptr, stream);
    PyEval_RestoreThread(thread);
    return PyLong_FromSsize_t(status);
}

FOREBAY_API PyObject *forebay_python_bind_alloc(PyObject *pool_address)
{
    static PyMethodDef method = {"alloc", call_alloc, METH_FASTCALL, NULL};
    return PyCFunction_NewEx(&method, pool_address, NULL);
}

FOREBAY_API PyObject *forebay_python_bind_free(PyObject *pool_address)
{
    static PyMethodDef method = {"free", call_free, METH_FASTCALL, NULL};
    return PyCFunction_NewEx(&method, pool_address, NULL);
}
