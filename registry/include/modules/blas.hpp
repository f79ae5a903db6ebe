#pragma once

#include <callsign/abi.hpp>

namespace callsign {

/// The host's BLAS: the library that CALLSIGN_BLAS names, or else OpenBLAS if it is installed.
/// "none" turns it off. It is found at run time, so neither Callsign nor a module links one.
class Blas {
 public:
  /// Loads the library. If the one that was named doesn't load, says so on standard error.
  Blas();

  /// Returns false, having done nothing, if there is no library or the product is too large for it.
  bool multiply(const abi::Product& product) const;

 private:
  void* single_ = nullptr;
  void* double_ = nullptr;
};

}  // namespace callsign
