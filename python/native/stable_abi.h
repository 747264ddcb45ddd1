/* The few calls of CPython's stable ABI (3.10) that the package's C code makes. The interpreter supplies them
 * at load time. Objects stay opaque, so the build needs no Python headers and serves every interpreter. */
#ifndef FOREBAY_PYTHON_STABLE_ABI_H
#define FOREBAY_PYTHON_STABLE_ABI_H

#include <stddef.h>
#include <sys/types.h>

typedef struct PyObject PyObject;
typedef struct PyThreadState PyThreadState;

#define METH_FASTCALL 0x80

typedef struct PyMethodDef {
    const char *name;
    PyObject *(*call)(PyObject *self, PyObject *const *arguments, ssize_t count);
    int flags;
    const char *doc;
} PyMethodDef;

#pragma GCC visibility push(default)

extern PyObject *PyExc_TypeError;

int Py_IsInitialized(void);
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);

PyObject *PyErr_Occurred(void);
PyObject *PyErr_NoMemory(void);
PyObject *PyErr_Format(PyObject *type, const char *format, ...);

size_t PyLong_AsSize_t(PyObject *number);
void *PyLong_AsVoidPtr(PyObject *number);
PyObject *PyLong_FromSsize_t(ssize_t value);
PyObject *PyNumber_Index(PyObject *number);

PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index);
PyObject *PyDict_GetItem(PyObject *dict, PyObject *key);
PyObject *PyObject_GetAttr(PyObject *object, PyObject *name);

PyObject *PyObject_CallNoArgs(PyObject *callable);
PyObject *PyObject_CallFunction(PyObject *callable, const char *format, ...);
PyObject *PyObject_CallFunctionObjArgs(PyObject *callable, ...);
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module);

PyObject *PyCapsule_New(void *pointer, const char *name, void (*destructor)(PyObject *capsule));
int PyCapsule_IsValid(PyObject *capsule, const char *name);
void *PyCapsule_GetPointer(PyObject *capsule, const char *name);

PyThreadState *PyEval_SaveThread(void);
void PyEval_RestoreThread(PyThreadState *thread);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);

#pragma GCC visibility pop

#endif
