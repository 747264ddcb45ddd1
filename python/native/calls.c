/* alloc, free and use as built-in functions bound to one pool. ctypes would spend several times the pool's
 * own time on their arguments, and would always release the GIL. */
#include "gil.h"
#include "stable_abi.h"

#include <forebay/forebay.h>
#include <stdbool.h>

static bool read_size(PyObject *number, size_t *size)
{
    *size = PyLong_AsSize_t(number);
    return *size != (size_t)-1 || !PyErr_Occurred();
}

/* alloc(nbytes, stream, alignment=0): the address, or the status negated. The stream ALL_STREAMS asks for a
 * block that every stream may use at once. */
static PyObject *call_alloc(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    size_t bytes = 0, alignment = 0;
    if (count != 2 && count != 3)
        return PyErr_Format(PyExc_TypeError, "alloc takes a size, a stream and perhaps an alignment");
    if (!read_size(arguments[0], &bytes) || (count == 3 && !read_size(arguments[2], &alignment)))
        return NULL;
    forebay_stream stream = PyLong_AsVoidPtr(arguments[1]);
    if (!stream && PyErr_Occurred())
        return NULL;
    forebay_pool *pool = PyLong_AsVoidPtr(self);

    void *ptr = NULL;
    forebay_status status;
    gil_begin_call();
    if (stream == FOREBAY_STREAM_ALL)
        status = forebay_alloc_ready(pool, bytes, alignment, &ptr);
    else if (alignment)
        status = forebay_alloc_aligned(pool, bytes, alignment, stream, &ptr);
    else
        status = forebay_alloc(pool, bytes, stream, &ptr);
    gil_end_call();
    return PyLong_FromSsize_t(status == FOREBAY_OK ? (ssize_t)ptr : -(ssize_t)status);
}

/* Gives the status of a call on a block and a stream. The null address of an empty buffer needs no call. */
static PyObject *call_on_block(forebay_status (*call)(forebay_pool *, void *, forebay_stream), PyObject *self,
                               PyObject *const *arguments, ssize_t count)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "free and use take an address and a stream");
    void *ptr = PyLong_AsVoidPtr(arguments[0]);
    if (!ptr)
        return PyErr_Occurred() ? NULL : PyLong_FromSsize_t(FOREBAY_OK);
    forebay_stream stream = PyLong_AsVoidPtr(arguments[1]);
    if (!stream && PyErr_Occurred())
        return NULL;
    forebay_pool *pool = PyLong_AsVoidPtr(self);

    gil_begin_call();
    forebay_status status = call(pool, ptr, stream);
    gil_end_call();
    return PyLong_FromSsize_t(status);
}

static PyObject *call_free(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    return call_on_block(forebay_free, self, arguments, count);
}

static PyObject *call_use(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    return call_on_block(forebay_use, self, arguments, count);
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

FOREBAY_API PyObject *forebay_python_bind_use(PyObject *pool_address)
{
    static PyMethodDef method = {"use", call_use, METH_FASTCALL, NULL};
    return PyCFunction_NewEx(&method, pool_address, NULL);
}
