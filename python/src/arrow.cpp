#include "arrow.hpp"

#include "values.hpp"

namespace callsign::python {
namespace {

/// The parts of a column of strings. None unless each item is exactly a str, and is valid text.
nb::object pack_strings(const nb::list& items) {
  std::vector<std::string_view> texts;
  texts.reserve(items.size());
  for (const nb::handle item : items) {
    Py_ssize_t size = 0;
    const char* start =
        PyUnicode_CheckExact(item.ptr()) ? PyUnicode_AsUTF8AndSize(item.ptr(), &size) : nullptr;
    if (start == nullptr) {
      PyErr_Clear();
      return nb::none();
    }
    texts.emplace_back(start, static_cast<std::size_t>(size));
  }
  return to_python(Column(texts).parts());
}

Column column_from(nb::handle parts) {
  return Column(from_python(parts, "column", Elements::detached));
}

/// The rows of a column of strings. A null row is the empty str.
nb::list unpack_strings(nb::handle parts) {
  const Column column = column_from(parts);
  nb::list items;
  for (Index row = 0; row < column.size(); ++row) {
    items.append(text_to_python(column.text(row)));
  }
  return items;
}

}  // namespace

void bind_arrow(nb::module_& core) {
  core.def(
      "import_column",
      [](nb::handle schema, nb::handle array) { return to_python(import_column(schema, array)); },
      nb::arg(), nb::arg().none());
  core.def("export_column", [](nb::handle parts) { return export_column(column_from(parts)); });
  core.def("pack_strings", pack_strings);
  core.def("unpack_strings", unpack_strings);
}

}  // namespace callsign::python
