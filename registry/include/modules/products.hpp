#pragma once

#include "modules/blas.hpp"

#include <mutex>
#include <optional>

namespace callsign {

/// Does modules' matrix products. The code is here and not in their header, so that no variant has
/// to compile it, and so that a portable library gets this CPU's vectors too.
class Products {
 public:
  /// Any thread may call this.
  void multiply(const abi::Product& product);

 private:
  std::once_flag blas_wanted_;
  std::optional<Blas> blas_;
};

}  // namespace callsign
