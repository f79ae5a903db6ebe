#include "signature/check.hpp"
#include "values.hpp"

#include <nanobind/stl/string.h>

namespace callsign::python {
namespace {

/// Defaults are passed separately from the text, since not every value has a text form. A method's
/// text lacks its actor's name, which `actor` supplies.
Signature make_signature(const std::string& text, const nb::dict& defaults,
                         const std::string& actor) {
  Signature signature = parse_signature(text);
  signature.name.insert(0, actor.empty() ? "" : actor + ".");
  for (Parameter& parameter : signature.parameters) {
    if (defaults.contains(parameter.name.c_str())) {
      parameter.default_value = from_python(defaults[parameter.name.c_str()],
                                            signature.name + ": the default of " + parameter.name,
                                            Elements::copied, parameter.type);
    }
  }
  try {
    resolve(signature);
  } catch (const SignatureMismatch& error) {
    throw SignatureMismatch(text + "\n  " + error.what());
  }
  return signature;
}

void check_first(const Signature& signature, nb::handle object) {
  Value value = from_python(object, "", Elements::borrowed);
  check_alone(signature, signature.parameters.at(0), value);
}

}  // namespace

void bind_signatures(nb::module_& core) {
  nb::class_<Signature>(core, "Signature")
      .def(nb::new_(&make_signature))
      .def("check_first", check_first, nb::arg().none())
      .def_prop_ro("text", &Signature::text)
      .def_prop_ro("fingerprint", &Signature::fingerprint);
  core.def(
      "are_same",
      [](nb::handle one, nb::handle other) {
        return from_python(one, "", Elements::borrowed) ==
               from_python(other, "", Elements::borrowed);
      },
      nb::arg().none(), nb::arg().none());
  core.def(
      "has_tags",
      [](nb::handle object) { return has_tags(from_python(object, "", Elements::ignored)); },
      nb::arg().none());
  core.def(
      "require_data", [](nb::handle object) { from_python(object, "", Elements::ignored); },
      nb::arg().none());
  core.def("convert_table", [](nb::handle table, const std::string& library) {
    return to_python(from_python(table, "table", Elements::copied), false, {.library = library});
  });
}

}  // namespace callsign::python
