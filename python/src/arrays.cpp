#include "arrays.hpp"

#include "buffer_protocol.hpp"
#include "tensor_over.hpp"

#include <array>

namespace callsign::python {
namespace {

/// Looked up at import: a static in a function would take a lock while Python may drop the GIL.
struct Numpy {
  nb::handle ndarray;
  nb::handle contiguous;
  /// Dicts from a dtype to its number, and back. Both fill themselves on lookup.
  nb::handle dtype_numbers;
  nb::handle dtypes;
  nb::handle dtype_attribute;
} numpy;

/// Holds an array's buffer, which pins its memory.
class Exported {
 public:
  explicit Exported(nb::handle array) {
    // Don't request the format, which NumPy can't give for bfloat16.
    if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) < 0) {
      throw nb::python_error();
    }
  }
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;
  ~Exported() {
    const nb::gil_scoped_acquire gil;
    PyBuffer_Release(&view);
  }

  Py_buffer view{};
};

/// The base object of an array made from a tensor. It keeps the tensor's memory alive.
struct Memory {
  Tensor tensor;
};

int export_memory(PyObject* self, Py_buffer* view, int flags) {
  const Tensor& tensor = nb::inst_ptr<Memory>(self)->tensor;
  return PyBuffer_FillInfo(view, self, const_cast<void*>(tensor.data()),
                           static_cast<Py_ssize_t>(tensor.byte_size()), 0, flags);
}

}  // namespace

std::optional<Tensor> to_tensor(nb::handle object, Elements elements) {
  if (!object.type().is(numpy.ndarray)) {
    return std::nullopt;
  }
  const nb::object number = numpy.dtype_numbers[nb::getattr(object, numpy.dtype_attribute)];
  if (number.is_none()) {
    return std::nullopt;
  }
  const auto dtype = static_cast<DType>(nb::cast<int>(number));
  auto exported = std::make_shared<Exported>(object);
  Shape shape(exported->view.shape, exported->view.shape + exported->view.ndim);
  if (elements == Elements::ignored) {
    return Tensor::borrow(dtype, std::move(shape), nullptr);
  }
  if (PyBuffer_IsContiguous(&exported->view, 'C') == 0) {
    exported = std::make_shared<Exported>(numpy.contiguous(object));
  }
  const void* data = exported->view.buf;
  if (const nb::object base = elements == Elements::detached ? object.attr("base") : nb::none();
      nb::isinstance<Memory>(base)) {
    if (const Tensor& whole = nb::inst_ptr<Memory>(base)->tensor;
        whole.data() == data && whole.shape() == shape && whole.dtype() == dtype) {
      return whole;
    }
  }
  // Copy a small array so that it is aligned, since a signature check may read its elements.
  const bool is_small = exported->view.len <= static_cast<Py_ssize_t>(Tensor::alignment);
  return elements != Elements::borrowed || is_small
             ? Tensor::copy_of(dtype, std::move(shape), data)
             : detail::TensorOver::unaligned(dtype, std::move(shape), {exported, data});
}

nb::object to_array(const Tensor& tensor) {
  nb::list shape;
  for (const Index extent : tensor.shape()) {
    shape.append(extent);
  }
  const nb::object dtype = numpy.dtypes[nb::int_(static_cast<int>(tensor.dtype()))];
  return numpy.ndarray(shape, dtype, Memory{tensor});
}

void bind_arrays(nb::module_& core) {
  numpy = {imported("numpy", "ndarray"), imported("numpy", "ascontiguousarray"),
           imported("callsign._dtypes", "NUMBERS"), imported("callsign._dtypes", "DTYPES"),
           PyUnicode_InternFromString("dtype")};
  static const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(export_memory)}, {0, nullptr}}};
  const nb::class_<Memory> memory(core, "Memory", nb::type_slots(slots.data()));
}

}  // namespace callsign::python
