// Python's buffer protocol joined the stable ABI in 3.11, unchanged. Python 3.10 has it too, with
// this layout, but the headers hide it from an extension that is built for 3.10 and later.
#pragma once

#include <Python.h>

#if defined(Py_LIMITED_API) && Py_LIMITED_API < 0x030B0000
// NOLINTBEGIN(readability-identifier-naming): Python's own names.
extern "C" {

struct Py_buffer {
  void* buf;
  PyObject* obj;
  Py_ssize_t len;
  Py_ssize_t itemsize;
  int readonly;
  int ndim;
  char* format;
  Py_ssize_t* shape;
  Py_ssize_t* strides;
  Py_ssize_t* suboffsets;
  void* internal;
};

PyAPI_FUNC(int) PyObject_GetBuffer(PyObject* exporter, Py_buffer* view, int flags);
PyAPI_FUNC(void) PyBuffer_Release(Py_buffer* view);
PyAPI_FUNC(int) PyBuffer_IsContiguous(const Py_buffer* view, char order);
PyAPI_FUNC(int) PyBuffer_FillInfo(Py_buffer* view, PyObject* exporter, void* data, Py_ssize_t size,
                                  int is_readonly, int flags);
}

inline constexpr int PyBUF_STRIDES = 0x18;
#ifndef Py_bf_getbuffer
inline constexpr int Py_bf_getbuffer = 1;
#endif
// NOLINTEND(readability-identifier-naming)
#endif
