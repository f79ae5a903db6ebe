#include "calls.hpp"

#include "gil.hpp"

#include <fmt/core.h>

namespace callsign::python {

const detail::PinnedFunction& pin(const Cluster& cluster, std::string_view name,
                                  std::string_view fingerprint) {
  driver::Driver& shared = driver::Driver::of(cluster);
  const detail::PinnedFunction* function = shared.pinned(name);
  function = function != nullptr ? function : without_gil([&] { return &shared.pin(name); });
  if (!fingerprint.empty() && fingerprint != function->fingerprint) {
    throw BuildMismatch("the workers have " + function->signature.text());
  }
  return *function;
}

Value convert(const Signature& signature, nb::handle object, const Parameter* parameter) {
  try {
    // An argument that has no parameter is refused by its place or its name.
    return parameter != nullptr
               ? from_python(object, parameter->name, Elements::borrowed, parameter->type)
               : Value();
  } catch (const Error& error) {
    detail::raise(error.kind(), fmt::format("{}: argument {}", signature.name, error.what()));
  }
}

void convert_positional(const Signature& signature, nb::handle tuple, List& arguments) {
  arguments.reserve(signature.parameters.size());
  for (Py_ssize_t at = 0; at < PyTuple_Size(tuple.ptr()); ++at) {
    arguments.push_back(convert(signature, PyTuple_GetItem(tuple.ptr(), at),
                                signature.parameter_for(arguments.size())));
  }
}

Arguments arguments_of(const Signature& signature, const nb::tuple& positional,
                       const nb::dict& keywords) {
  Arguments arguments;
  convert_positional(signature, positional, arguments.positional);
  for (const auto [key, object] : keywords) {
    const std::string keyword = text_from_python(key);
    arguments.keywords.push_back(
        {keyword, convert(signature, object, signature.parameter_for(keyword))});
  }
  return arguments;
}

}  // namespace callsign::python
