// Python objects to and from values. Builtin types are handled here, and callsign._lowering turns
// every other type into those.
#pragma once

#include "arrays.hpp"
#include "files/checkpoint.hpp"
#include "signature/signature.hpp"

namespace callsign::python {

/// A value that has been converted already.
struct Shared {
  Value value;
};

/// Throws NotData or LimitExceeded, with a path that starts at `name`. `wanted` only resolves
/// ambiguous objects, such as a NamedTuple; nothing is checked against it.
Value from_python(nb::handle object, std::string_view name, Elements elements,
                  const Type& wanted = {});

/// Borrows the state's arrays, and notes the library that each came from.
files::Checkpoint checkpoint_from_python(nb::handle state, Elements elements);
/// Returns [] if nothing was saved, and otherwise [a copy of the state, each array's library].
nb::object checkpoint_to_python(const std::optional<files::Checkpoint>& saved);

/// How tagged values are opened. callsign._opening has the same numbers.
enum class Opening : std::uint8_t {
  /// Anything that can't be opened is an error.
  strict,
  /// An estimator of another version, as a file may hold, is given as plain data.
  stored,
  plain
};

/// Unless `copy` is set, the arrays take over the tensors' memory, and may write to it. `wanted`
/// only says which library's class a table becomes.
nb::object to_python(const Value& value, bool copy = false, const Type& wanted = {},
                     Opening opening = Opening::strict);

/// Whether any part of it is a tagged value.
bool has_tags(const Value& value);

/// If `error` is one of the package's own, throws it as the C++ error of the same name.
void rethrow_if_ours(const nb::python_error& error);

/// Both use surrogateescape for bytes that aren't UTF-8, as Python does for file names.
nb::object text_to_python(std::string_view text);
std::string text_from_python(nb::handle text);

nb::object error_class(ErrorKind kind);
/// The exception itself. Before Python 3.12, `value()` may be only its argument.
nb::object exception_of(const nb::python_error& error);

}  // namespace callsign::python
