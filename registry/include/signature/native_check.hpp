#pragma once

#include "signature/check.hpp"

#include <callsign/native_type.hpp>

namespace callsign {

enum class Side {
  function,  ///< The C++ code receives the arguments and gives the result.
  caller,    ///< The C++ code passes the arguments (it may omit defaults) and gets the result.
};

/// Throws SignatureMismatch unless the C++ types, a tuple of the result and the parameters, can
/// stand for the signature's. For a kernel's variant, `bindings` holds what was compiled in.
void check_native_types(const Signature& signature, const detail::NativeType& types, Side side,
                        const Bindings& bindings = {});

}  // namespace callsign
