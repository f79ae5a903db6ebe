// Maps a run-time dtype to its C++ type.
#pragma once

#include <callsign/dtype.hpp>

#include <complex>
#include <tuple>

namespace callsign {

using ElementTypes = std::tuple<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                                std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, Float16,
                                BFloat16, float, double, std::complex<float>, std::complex<double>>;

/// Returns `visitor(T())`, where T is the C++ type of `dtype`.
template <int Candidate = 0, class Visitor>
auto with_element_type(DType dtype, const Visitor& visitor) {
  using T = std::tuple_element_t<Candidate, ElementTypes>;
  static_assert(dtype_of<T> == static_cast<DType>(Candidate));
  if constexpr (Candidate + 1 < detail::dtype_count) {
    if (dtype != dtype_of<T>) {
      return with_element_type<Candidate + 1>(dtype, visitor);
    }
  }
  return visitor(T());
}

}  // namespace callsign
