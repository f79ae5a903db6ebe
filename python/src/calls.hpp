// What a single call and a map both need.
#pragma once

#include "client/driver.hpp"
#include "tasks.hpp"
#include "values.hpp"

namespace callsign::python {

/// `fingerprint` is of the signature that the caller has for the function, if it has one.
const detail::PinnedFunction& pin(const Cluster& cluster, std::string_view name,
                                  std::string_view fingerprint);

/// Borrows the object's arrays. `parameter` is null if the function has none for it.
Value convert(const Signature& signature, nb::handle object, const Parameter* parameter);
/// Appends to `arguments`.
void convert_positional(const Signature& signature, nb::handle tuple, List& arguments);
Arguments arguments_of(const Signature& signature, const nb::tuple& positional,
                       const nb::dict& keywords);

}  // namespace callsign::python
