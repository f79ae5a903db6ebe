#include "values.hpp"

#include "bounds.hpp"
#include "os/descriptor.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::python {
namespace {

constexpr const char* libraries_note = "arrays";

/// Unwinds out of a nested object, collecting the path to it on the way.
struct Refusal {
  ErrorKind kind;
  std::string problem;
  std::string path{};
};

bool is_hashable(const Value& value) {
  const auto* tuple = value.get_if<Tuple>();
  return tuple != nullptr
             ? std::ranges::all_of(tuple->items, is_hashable)
             : value.kind() < Value::Kind::tensor || value.kind() == Value::Kind::big_integer ||
                   value.kind() == Value::Kind::tagged;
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
      return PyFloat_AsDouble(raw);
    }
    if (PyUnicode_CheckExact(raw)) {
      return read_str(object);
    }
    if (PyBytes_CheckExact(raw)) {
      const auto* start = reinterpret_cast<const std::byte*>(PyBytes_AsString(raw));
      return Bytes(start, start + PyBytes_Size(raw));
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
    if (lowered.type().is(tagged_class_)) {
      return read_tagged(lowered, object, depth + 1);
    }
    if (PyAnySet_Check(lowered.ptr())) {
      return read_set(lowered, depth + 1);
    }
    // Only `Fields` comes back as a subclass of dict.
    if (PyDict_Check(lowered.ptr())) {
      return read_dict(lowered, wanted, depth + 1, !PyDict_CheckExact(lowered.ptr()));
    }
    Value value = read(lowered, wanted, depth);
    if (libraries_ != nullptr &&
        (value.kind() == Value::Kind::tensor || value.content_of("array") != nullptr) &&
        !libraries_->empty() && !library_of(object).empty()) {
      libraries_->back() = library_of(object);
    }
    return value;
  }

  static std::string library_of(nb::handle array) {
    return text_from_python(nb::module_::import_("callsign._frameworks").attr("library_of")(array));
  }

  /// The arrays inside a tagged value get no entry in `libraries_`, but one that is an array does.
  Value read_tagged(nb::handle tagged, nb::handle original, int depth) {
    enter(1, depth);
    List* libraries = std::exchange(libraries_, nullptr);
    Tagged value(read_str(tagged["tag"]), read(tagged["data"], {}, depth));
    libraries_ = libraries;
    const bool is_array =
        value.tag() == "array" || value.tag() == "objects" || value.tag() == "masked";
    if (libraries != nullptr && is_array &&
        !nb::isinstance(original, nb::module_::import_("numpy").attr("generic"))) {
      libraries->emplace_back("");
    }
    return value;
  }

  /// A set's item, or a dict's key. A named tuple stays a tuple.
  Value read_hashable(nb::handle object, int depth) {
    List* libraries = std::exchange(libraries_, nullptr);
    Value value = read(object, {.kind = Type::Kind::tuple, .open = true}, depth);
    libraries_ = libraries;
    if (!is_hashable(value)) {
      throw Refusal{ErrorKind::not_data,
                    fmt::format("has the key or item {}, which would arrive as a dict or an "
                                "array\n  register its class with callsign.register_type",
                                abridge(text_from_python(nb::repr(object)), 80))};
    }
    return value;
  }

  Value read_set(nb::handle set, int depth) {
    enter(PySet_Size(set.ptr()), depth + 1);
    // Python's order differs between processes, and equal sets should be equal bytes.
    std::multimap<std::string, Value> sorted;
    for (const nb::handle item : nb::list(set)) {
      Value value = read_hashable(item, depth + 1);
      sorted.emplace(elements_ == Elements::ignored ? "" : to_json(value), value);
    }
    List items;
    for (auto& [text, item] : sorted) {
      items.push_back(std::move(item));
    }
    return Tagged(PyFrozenSet_Check(set.ptr()) ? "frozenset" : "set", std::move(items));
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
    const bool is_list = PyList_Check(sequence.ptr());
    const auto size_of = is_list ? PyList_Size : PyTuple_Size;
    const auto item_of = is_list ? PyList_GetItem : PyTuple_GetItem;
    enter(size_of(sequence.ptr()), depth);
    List items;
    items.reserve(static_cast<std::size_t>(size_of(sequence.ptr())));
    // Lowering runs Python code, during which another thread may change the list.
    for (Py_ssize_t at = 0; at < size_of(sequence.ptr()); ++at) {
      try {
        items.push_back(
            read(nb::borrow(item_of(sequence.ptr(), at)), item_type(wanted, items.size()), depth));
      } catch (Refusal& refusal) {
        refusal.path.insert(0, fmt::format("[{}]", at));
        throw;
      }
    }
    return items;
  }

  Value read_dict(nb::handle mapping, const Type& wanted, int depth, bool are_fields) {
    enter(PyDict_Size(mapping.ptr()), depth);
    List pairs;
    Dict dict;
    PyObject* raw_key = nullptr;
    PyObject* raw_item = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(mapping.ptr(), &at, &raw_key, &raw_item) != 0;) {
      const nb::object item = nb::borrow(raw_item);
      Value key = PyUnicode_CheckExact(raw_key) ? read_str(raw_key)
                                                : read_hashable(nb::borrow(raw_key), depth);
      const bool is_plain =
          pairs.empty() && (key.kind() == Value::Kind::str || key.kind() == Value::Kind::integer);
      try {
        if (is_plain) {
          const Key name = detail::value_key(key);
          if (!dict.set(name, read(item, entry_type(wanted, name), depth))) {
            throw Refusal{ErrorKind::not_data, "stands for two keys of one dict"};
          }
          continue;
        }
        for (const auto& [earlier, value] : std::exchange(dict, {})) {
          pairs.emplace_back(Tuple{{detail::key_value(earlier), value}});
        }
        pairs.emplace_back(Tuple{{key, read(item, entry_type(wanted, ""), depth + 2)}});
      } catch (Refusal& refusal) {
        const auto* field = are_fields ? key.get_if<std::string>() : nullptr;
        refusal.path.insert(
            0, field != nullptr ? "." + *field
                                : "[" +
                                      (elements_ == Elements::ignored && !is_plain ? key.describe()
                                                                                   : to_json(key)) +
                                      "]");
        throw;
      }
    }
    return pairs.empty() ? Value(std::move(dict)) : Tagged("mapping", std::move(pairs));
  }

  nb::object lower(nb::handle object, const Type& wanted) {
    if (!lower_.is_valid()) {
      lower_ = nb::module_::import_("callsign._lowering").attr("lower");
      tagged_class_ = nb::module_::import_("callsign._tagged").attr("Tagged");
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
  nb::object tagged_class_;
};

}  // namespace

Value from_python(nb::handle object, std::string_view name, Elements elements, const Type& wanted) {
  // Most small calls have nothing else.
  if (PyFloat_CheckExact(object.ptr())) {
    return PyFloat_AsDouble(object.ptr());
  }
  if (int overflow = 0; PyLong_CheckExact(object.ptr())) {
    if (const std::int64_t number = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
        overflow == 0) {
      return number;
    }
  }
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
    parts.append(to_python(saved->state, true, {}, Opening::stored));
    parts.append(to_python(libraries != nullptr ? libraries->as<List>() : List()));
  }
  return parts;
}

bool has_tags(const Value& value) {
  if (const auto* dict = value.get_if<Dict>()) {
    return std::ranges::any_of(*dict, has_tags, &Dict::Entry::second);
  }
  return value.items() != nullptr ? std::ranges::any_of(*value.items(), has_tags)
                                  : value.kind() == Value::Kind::tagged;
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
  // Before Python 3.12, only an `except` clause puts the frames in the exception.
  if (const nb::object traceback = error.traceback(); traceback.is_valid()) {
    PyException_SetTraceback(value, traceback.ptr());
  }
  return nb::steal(value);
}

void rethrow_if_ours(const nb::python_error& error) {
  for (int kind = 0; kind < detail::error_kind_count; ++kind) {
    if (error.matches(error_class(static_cast<ErrorKind>(kind)))) {
      detail::raise(static_cast<ErrorKind>(kind), text_from_python(nb::str(exception_of(error))));
    }
  }
}

nb::object error_class(ErrorKind kind) {
  return nb::module_::import_("callsign._errors").attr(detail::error_name(kind));
}

}  // namespace callsign::python
