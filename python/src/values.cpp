#include "values.hpp"

#include "bounds.hpp"
#include "os/descriptor.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::python {
namespace {

constexpr const char* libraries_note = "arrays";

nb::object checked(PyObject* made) {
  if (made == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(made);
}

/// Unwinds out of a nested object, collecting the path to it on the way.
struct Refusal {
  ErrorKind kind;
  std::string problem;
  std::string path{};
};

const Type& entry_type(const Type& type, const Key& key) {
  if (const Type* field = field_type(type, key)) {
    return *field;
  }
  return item_type(type, type.kind == Type::Kind::dict ? 1 : type.items.size());
}

class Reader {
 public:
  /// `libraries` gets an entry for each tensor, in order: "" for NumPy's.
  explicit Reader(Elements elements, List* libraries = nullptr)
      : elements_(elements), libraries_(libraries) {}

  Value read_whole(nb::handle object, std::string_view name, const Type& wanted) {
    try {
      return read(object, wanted, 0);
    } catch (const Refusal& refusal) {
      detail::raise(refusal.kind,
                    fmt::format("{}{} {}", name, abridge(refusal.path, 300), refusal.problem));
    }
  }

 private:
  Value read(nb::handle object, const Type& declared, int depth) {
    PyObject* raw = object.ptr();
    const Type& wanted = without_optional(declared);
    if (object.is_none()) {
      return {};
    }
    if (PyBool_Check(raw)) {
      return raw == Py_True;
    }
    if (PyLong_CheckExact(raw)) {
      return read_int(object);
    }
    if (PyFloat_CheckExact(raw)) {
      return PyFloat_AS_DOUBLE(raw);
    }
    if (PyUnicode_CheckExact(raw)) {
      return read_str(object);
    }
    if (PyBytes_CheckExact(raw)) {
      const auto* start = reinterpret_cast<const std::byte*>(PyBytes_AS_STRING(raw));
      return Bytes(start, start + PyBytes_GET_SIZE(raw));
    }
    if (PyList_CheckExact(raw)) {
      return read_items(object, wanted, depth + 1);
    }
    if (PyTuple_CheckExact(raw)) {
      return Tuple{read_items(object, wanted, depth + 1)};
    }
    if (PyDict_CheckExact(raw)) {
      return read_dict(object, wanted, depth + 1, false);
    }
    if (std::optional<Tensor> tensor = to_tensor(object, elements_)) {
      if (libraries_ != nullptr) {
        libraries_->emplace_back("");
      }
      return std::move(*tensor);
    }
    if (nb::isinstance<Ref>(object)) {
      return nb::cast<Ref>(object);
    }
    if (nb::isinstance<Shared>(object)) {
      return nb::cast<const Shared&>(object).value;
    }
    const nb::object lowered = lower(object, wanted);
    // Only `Fields` comes back as a subclass of dict.
    if (PyDict_Check(lowered.ptr())) {
      return read_dict(lowered, wanted, depth + 1, !PyDict_CheckExact(lowered.ptr()));
    }
    Value value = read(lowered, wanted, depth);
    if (libraries_ != nullptr && value.kind() == Value::Kind::tensor) {
      libraries_->back() =
          text_from_python(nb::module_::import_("callsign._frameworks").attr("library_of")(object));
    }
    return value;
  }

  static Value read_int(nb::handle number) {
    int overflow = 0;
    const std::int64_t small = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
    if (overflow == 0) {
      return small;
    }
    const nb::object digits = nb::steal(PyObject_Str(number.ptr()));
    if (!digits.is_valid()) {
      PyErr_Clear();
      throw Refusal{ErrorKind::limit_exceeded,
                    "has more digits than Python will write; pass it as bytes"};
    }
    return BigInt(read_str(digits));
  }

  static std::string read_str(nb::handle text) {
    Py_ssize_t size = 0;
    const char* start = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    if (start == nullptr) {
      PyErr_Clear();
      throw Refusal{ErrorKind::not_data,
                    "is a str with a lone surrogate, which is not text\n  pass it as bytes"};
    }
    return {start, static_cast<std::size_t>(size)};
  }

  void enter(Py_ssize_t items, int depth) {
    if (depth > bounds::max_nesting) {
      throw Refusal{
          ErrorKind::limit_exceeded,
          fmt::format("is nested deeper than {} levels, or contains itself", bounds::max_nesting)};
    }
    items_ += static_cast<std::size_t>(items);
    if (items_ > bounds::max_items) {
      throw Refusal{ErrorKind::limit_exceeded,
                    fmt::format("takes the value past {} items in lists, tuples and dicts; use an "
                                "array",
                                bounds::max_items)};
    }
  }

  List read_items(nb::handle sequence, const Type& wanted, int depth) {
    enter(PySequence_Fast_GET_SIZE(sequence.ptr()), depth);
    List items;
    items.reserve(static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence.ptr())));
    // Lowering runs Python code, during which another thread may change the list.
    for (Py_ssize_t at = 0; at < PySequence_Fast_GET_SIZE(sequence.ptr()); ++at) {
      try {
        items.push_back(read(nb::borrow(PySequence_Fast_GET_ITEM(sequence.ptr(), at)),
                             item_type(wanted, items.size()), depth));
      } catch (Refusal& refusal) {
        refusal.path.insert(0, fmt::format("[{}]", at));
        throw;
      }
    }
    return items;
  }

  Dict read_dict(nb::handle mapping, const Type& wanted, int depth, bool are_fields) {
    enter(PyDict_GET_SIZE(mapping.ptr()), depth);
    Dict dict;
    PyObject* raw_key = nullptr;
    PyObject* raw_item = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(mapping.ptr(), &at, &raw_key, &raw_item) != 0;) {
      const nb::object item = nb::borrow(raw_item);
      const Key key = read_key(nb::borrow(raw_key));
      try {
        if (!dict.set(key, read(item, entry_type(wanted, key), depth))) {
          throw Refusal{ErrorKind::not_data, "stands for two keys of one dict"};
        }
      } catch (Refusal& refusal) {
        const auto* field = are_fields ? std::get_if<std::string>(&key) : nullptr;
        refusal.path.insert(0,
                            field != nullptr ? "." + *field : "[" + detail::quote_key(key) + "]");
        throw;
      }
    }
    return dict;
  }

  Key read_key(const nb::object& object) {
    if (PyUnicode_CheckExact(object.ptr())) {
      return read_str(object);
    }
    try {
      const Value key = read(object, {}, bounds::max_nesting);
      if (key.kind() == Value::Kind::integer || key.kind() == Value::Kind::str) {
        return detail::value_key(key);
      }
    } catch (const Refusal&) {
      // It gets the message below.
    }
    throw Refusal{ErrorKind::not_data,
                  fmt::format("has the key {}\n  a dict's keys must be str, or int of 64 bits",
                              abridge(text_from_python(nb::repr(object)), 80))};
  }

  nb::object lower(nb::handle object, const Type& wanted) {
    if (!lower_.is_valid()) {
      lower_ = nb::module_::import_("callsign._lowering").attr("lower");
    }
    const bool in_order = wanted.kind == Type::Kind::list || wanted.kind == Type::Kind::tuple;
    try {
      return lower_(object, wanted.kind == Type::Kind::tensor, in_order,
                    elements_ == Elements::ignored);
    } catch (const nb::python_error& error) {
      if (!error.matches(error_class(ErrorKind::not_data))) {
        throw;
      }
      throw Refusal{ErrorKind::not_data, text_from_python(nb::str(exception_of(error)))};
    }
  }

  Elements elements_;
  List* libraries_;
  std::size_t items_ = 0;
  nb::object lower_;
};

nb::object items_to_python(const Value& value, bool copy) {
  const List& items = *value.items();
  const nb::object list = checked(PyList_New(static_cast<Py_ssize_t>(items.size())));
  Py_ssize_t at = 0;
  for (const Value& item : items) {
    PyList_SET_ITEM(list.ptr(), at++, to_python(item, copy).release().ptr());
  }
  return value.kind() == Value::Kind::list ? list : checked(PyList_AsTuple(list.ptr()));
}

}  // namespace

Value from_python(nb::handle object, std::string_view name, Elements elements, const Type& wanted) {
  return Reader(elements).read_whole(object, name, wanted);
}

files::Checkpoint checkpoint_from_python(nb::handle state, Elements elements) {
  List libraries;
  files::Checkpoint saved{Reader(elements, &libraries).read_whole(state, "state", {})};
  if (libraries != List(libraries.size(), "")) {
    saved.notes.set(libraries_note, std::move(libraries));
  }
  return saved;
}

nb::object checkpoint_to_python(const std::optional<files::Checkpoint>& saved) {
  nb::list parts;
  if (saved) {
    const Value* libraries = saved->notes.find(libraries_note);
    parts.append(to_python(saved->state, true));
    parts.append(to_python(libraries != nullptr ? libraries->as<List>() : List()));
  }
  return parts;
}

nb::object to_python(const Value& value, bool copy) {
  switch (value.kind()) {
    case Value::Kind::none:
      break;
    case Value::Kind::reference:
      throw NotData("a reference or a future can stand only in a call's arguments");
    case Value::Kind::boolean:
      return nb::bool_(*value.get_if<bool>());
    case Value::Kind::integer:
      return nb::int_(*value.get_if<std::int64_t>());
    case Value::Kind::big_integer:
      return checked(PyLong_FromString(value.get_if<BigInt>()->decimal().c_str(), nullptr, 10));
    case Value::Kind::real:
      return nb::float_(*value.get_if<double>());
    case Value::Kind::str:
      return text_to_python(*value.get_if<std::string>());
    case Value::Kind::bytes:
      return nb::bytes(value.get_if<Bytes>()->data(), value.get_if<Bytes>()->size());
    case Value::Kind::tensor: {
      const Tensor& tensor = *value.get_if<Tensor>();
      return to_array(copy ? Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.data())
                           : tensor);
    }
    case Value::Kind::list:
    case Value::Kind::tuple:
      return items_to_python(value, copy);
    case Value::Kind::dict: {
      nb::dict dict;
      for (const auto& [key, item] : *value.get_if<Dict>()) {
        dict[to_python(detail::key_value(key))] = to_python(item, copy);
      }
      return dict;
    }
  }
  return nb::none();
}

nb::object text_to_python(std::string_view text) {
  return checked(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

std::string text_from_python(nb::handle text) {
  const nb::bytes encoded(
      checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {encoded.c_str(), encoded.size()};
}

nb::object exception_of(const nb::python_error& error) {
  PyObject* type = error.type().inc_ref().ptr();
  PyObject* value = error.value().inc_ref().ptr();
  PyObject* frames = nullptr;
  PyErr_NormalizeException(&type, &value, &frames);
  Py_XDECREF(type);
  Py_XDECREF(frames);
  return nb::steal(value);
}

nb::object error_class(ErrorKind kind) {
  return nb::module_::import_("callsign._errors").attr(detail::error_name(kind));
}

}  // namespace callsign::python
