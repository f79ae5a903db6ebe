#include "modules/products.hpp"

#include "modules/multiplier.hpp"

#include <array>
#include <memory>

namespace callsign {
namespace {

template <std::size_t VectorBytes>
[[gnu::always_inline]] inline void multiply_with(const abi::Product& product, void* room) {
  product.dtype == DType::f32 ? Multiplier<float, VectorBytes>::multiply(product, room)
                              : Multiplier<double, VectorBytes>::multiply(product, room);
}

struct OwnProduct {
  void (*multiply)(const abi::Product& product, void* room);
  /// Larger products go to the BLAS, which can use several threads and blocks for more caches.
  double most_work;
};

void multiply_portably(const abi::Product& product, void* room) {
  multiply_with<16>(product, room);
}

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] void multiply_by_avx2(const abi::Product& product, void* room) {
  multiply_with<32>(product, room);
}

[[gnu::target("avx512f,fma")]] void multiply_by_avx512(const abi::Product& product, void* room) {
  multiply_with<64>(product, room);
}
#endif

OwnProduct product_for_this_cpu() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    return {multiply_portably, 1 << 12};
  }
  return {__builtin_cpu_supports("avx512f") ? multiply_by_avx512 : multiply_by_avx2, 1 << 24};
#else
  return {multiply_portably, 1 << 24};
#endif
}

}  // namespace

void Products::multiply(const abi::Product& product) {
  static const OwnProduct own = product_for_this_cpu();
  if (static_cast<double>(product.rows * product.columns) * static_cast<double>(product.depth) >
      own.most_work) {
    std::call_once(blas_wanted_, [this] { blas_.emplace(); });
    if (blas_ && blas_->multiply(product)) {
      return;
    }
  }
  struct alignas(64) Room : std::array<std::byte, Multiplier<float, 16>::room_bytes> {};
  thread_local const std::unique_ptr<Room> room = std::make_unique<Room>();
  own.multiply(product, room.get());
}

}  // namespace callsign
