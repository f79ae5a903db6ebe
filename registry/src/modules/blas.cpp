#include "modules/blas.hpp"

#include "os/host.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <climits>

namespace callsign {
namespace {

template <class T>
void gemm(void* function, const abi::Product& product) {
  // Values of CBLAS's enums.
  constexpr int row_major = 101;
  constexpr int as_stored = 111;
  constexpr int transposed = 112;
  using Gemm =
      void (*)(int, int, int, int, int, int, T, const void*, int, const void*, int, T, void*, int);
  const auto m = static_cast<int>(product.rows);
  const auto n = static_cast<int>(product.columns);
  const auto k = static_cast<int>(product.depth);
  reinterpret_cast<Gemm>(function)(
      row_major, product.a_is_transposed ? transposed : as_stored,
      product.b_is_transposed ? transposed : as_stored, m, n, k, static_cast<T>(product.alpha),
      product.a, product.a_is_transposed ? m : k, product.b, product.b_is_transposed ? k : n,
      static_cast<T>(product.beta), product.c, n);
}

}  // namespace

Blas::Blas() {
  const std::optional<std::string> named = os::environment("CALLSIGN_BLAS");
  if (named == "none") {
    return;
  }
  if (void* library = ::dlopen(named.value_or("libopenblas.so.0").c_str(), RTLD_NOW | RTLD_LOCAL)) {
    single_ = ::dlsym(library, "cblas_sgemm");
    double_ = ::dlsym(library, "cblas_dgemm");
  }
  if (const char* problem = ::dlerror(); problem != nullptr && named) {
    fmt::print(stderr, "callsign: matmul goes without CALLSIGN_BLAS: {}\n", problem);
  }
}

bool Blas::multiply(const abi::Product& product) const {
  void* function = product.dtype == DType::f32 ? single_ : double_;
  if (function == nullptr || std::max({product.rows, product.columns, product.depth}) > INT_MAX) {
    return false;
  }
  product.dtype == DType::f32 ? gemm<float>(function, product) : gemm<double>(function, product);
  return true;
}

}  // namespace callsign
