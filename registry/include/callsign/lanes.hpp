// SIMD vectors of floats or doubles, and math functions on them. They use the vector extensions of
// g++ and clang++, so they need no particular instruction set. kernel.hpp includes this.
//
// docs/kernels.md states each function's accuracy.
#pragma once

#include <callsign/dtype.hpp>

namespace callsign {
namespace detail {

#if defined(__AVX512F__)
inline constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
inline constexpr int vector_bytes = 32;
#else
inline constexpr int vector_bytes = 16;
#endif

template <class T>
struct Format {
  static_assert(sizeof(T) == 0, "vectorised functions take float or double");
};

template <>
struct Format<float> {
  using Lanes [[gnu::vector_size(vector_bytes)]] = float;
  using Bits [[gnu::vector_size(vector_bytes)]] = std::uint32_t;
  static constexpr int fraction_bits = 23;
  static constexpr int bias = 127;
  /// ln 2 in two parts. The first is short, so its product with an exponent is exact.
  static constexpr float ln2_high = 0x1.62ep-1F;
  static constexpr float ln2_low = 0x1.0bfbe8p-15F;
};

template <>
struct Format<double> {
  using Lanes [[gnu::vector_size(vector_bytes)]] = double;
  using Bits [[gnu::vector_size(vector_bytes)]] = std::uint64_t;
  static constexpr int fraction_bits = 52;
  static constexpr int bias = 1023;
  static constexpr double ln2_high = 0x1.62e42fep-1;
  static constexpr double ln2_low = 0x1.f473de6af278fp-30;
};

}  // namespace detail

/// Operators work lane by lane, also with a scalar `T` on one side. So does `a < b ? x : y`.
template <class T>
using Lanes = typename detail::Format<T>::Lanes;

template <class T>
inline constexpr Index lane_count = sizeof(Lanes<T>) / sizeof(T);

namespace detail {

template <class V>
concept AnyLanes = std::is_same_v<V, Lanes<float>> || std::is_same_v<V, Lanes<double>>;

template <class V>
using LaneOf = std::conditional_t<std::is_same_v<V, Lanes<float>>, float, double>;

template <class T>
Lanes<T> broadcast(T value) {
  return value - Lanes<T>{};
}

template <class T>
Lanes<T> load(const T* from) {
  Lanes<T> lanes;
  __builtin_memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

template <class T>
void store(T* to, Lanes<T> lanes) {
  __builtin_memcpy(to, &lanes, sizeof lanes);
}

/// Loads `count` elements. The other lanes repeat the first, so no lane holds a made-up value.
template <class T>
Lanes<T> load_first(const T* from, Index count) {
  Lanes<T> lanes = broadcast(*from);
  __builtin_memcpy(&lanes, from, static_cast<std::size_t>(count) * sizeof(T));
  return lanes;
}

template <class T>
void store_first(T* to, Lanes<T> lanes, Index count) {
  __builtin_memcpy(to, &lanes, static_cast<std::size_t>(count) * sizeof(T));
}

/// 1.5 * 2^fraction_bits. Adding it rounds a number to an integer, held in the sum's lowest bits.
template <class T>
inline constexpr T rounder = T(3ULL << (Format<T>::fraction_bits - 1));

/// Preserves NaN. g++ 12 emits a compare and a blend for a constant bound, but one instruction for
/// a variable, so the empty asm hides that the bounds are constants.
template <class V, class T>
V clamp(V x, T least, T most) {
#if defined(__x86_64__) && !defined(__clang__)
  V low = broadcast(least);
  V high = broadcast(most);
  asm("" : "+x"(low));
  asm("" : "+x"(high));
#else
  const V low = broadcast(least);
  const V high = broadcast(most);
#endif
  x = low > x ? low : x;
  return high < x ? high : x;
}

/// Splits x into n ln 2 + r, with |r| up to ln 2 / 2. Returns r, and sets `scale` to 2^(n + Shift),
/// or to 0 if that exponent is one less than the least that T has.
template <int Shift, class V, class T = LaneOf<V>>
V reduce_by_ln2(V x, V& scale) {
  using F = Format<T>;
  constexpr T offset = rounder<T> + T(F::bias + Shift);
  const V shifted = x * T(1.4426950408889634) + offset;
  const V n = shifted - offset;
  scale = reinterpret_cast<V>(reinterpret_cast<typename F::Bits>(shifted) << F::fraction_bits);
  return (x - n * F::ln2_high) - n * F::ln2_low;
}

/// Factor * (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2: minimax for floats, Taylor series for doubles.
template <int Factor, class V>
V exp_tail(V r) {
  if constexpr (sizeof r[0] == 4) {
    V sum = r * (Factor * 0x1.6a2352p-10F) + Factor * 0x1.123a6cp-7F;
    sum = sum * r + Factor * 0x1.5558f4p-5F;
    sum = sum * r + Factor * 0x1.55549p-3F;
    return sum * r + Factor * 0x1.fffffcp-2F;
  } else {
    V sum{};
    double factorial = 6227020800;
    for (int power = 13; power >= 2; factorial /= power--) {
      sum = sum * r + Factor / factorial;
    }
    return sum;
  }
}

}  // namespace detail

/// e^x. A result below 3 times the smallest normal number may be flushed to 0.
template <detail::AnyLanes V>
V exp(V x) {
  using T = detail::LaneOf<V>;
  constexpr double ln2 = 0.6931471805599453;
  constexpr int bias = detail::Format<T>::bias;
  // Beyond these bounds the scale would wrap around. At the bounds the result is 0 and infinity.
  x = detail::clamp(x, T(ln2 * (1 - bias)), T(ln2 * (1.25 + bias)));
  // The largest results need a power of 2 that T lacks, so halve the scale and double the series.
  V half_scale;
  const V r = detail::reduce_by_ln2<-1>(x, half_scale);
  return ((detail::exp_tail<2>(r) * r + T(2)) * r + T(2)) * half_scale;
}

template <detail::AnyLanes V>
V tanh(V x) {
  using T = detail::LaneOf<V>;
  using Bits = typename detail::Format<T>::Bits;
  const Bits sign = reinterpret_cast<Bits>(x) & reinterpret_cast<Bits>(-V{});
  const V size = reinterpret_cast<V>(reinterpret_cast<Bits>(x) ^ sign);
  V scale;
  const V r = detail::reduce_by_ln2<0>(detail::clamp(size, T(0), T(20)) * T(2), scale);
  // e^2x - 1, with no digits lost for a small x.
  const V growth = scale * (detail::exp_tail<1>(r) * (r * r) + r) + (scale - T(1));
  return reinterpret_cast<V>(reinterpret_cast<Bits>(growth / (growth + T(2))) | sign);
}

template <detail::AnyLanes V>
V log(V x) {
  using T = detail::LaneOf<V>;
  using F = detail::Format<T>;
  using Bits = typename F::Bits;
  const auto bits = [](T value) { return reinterpret_cast<Bits>(detail::broadcast(value)); };
  // x = 2^n m, with m from sqrt(1/2) to sqrt(2). Tiny numbers are first made normal.
  const auto is_tiny = x < T(0x1p-100);
  const Bits normal = reinterpret_cast<Bits>(is_tiny ? x * T(0x1p60) : x);
  const Bits exponent = (normal + (bits(1) - bits(T(0.7071067811865476)))) >> F::fraction_bits;
  const V m = reinterpret_cast<V>(normal - (exponent << F::fraction_bits) + bits(1));
  const V biased = reinterpret_cast<V>(exponent | bits(detail::rounder<T>)) - detail::rounder<T>;
  const V n = (is_tiny ? biased - T(60) : biased) - T(F::bias);
  // ln m = 2 atanh(s) = 2s + 2s^3/3 + 2s^5/5..., and 2s = f - fs.
  const V f = m - T(1);
  const V s = f / (f + T(2));
  const V square = s * s;
  V series{};
  for (int power = sizeof(T) == 4 ? 9 : 21; power > 1; power -= 2) {
    series = (series + T(2) / T(power)) * square;
  }
  const V result = n * F::ln2_high + (f - (s * (f - series) - n * F::ln2_low));
  const V infinity = detail::broadcast(T(__builtin_inf()));
  const V off_domain = x == T(0) ? -infinity : detail::broadcast(T(__builtin_nan("")));
  return x > T(0) ? (x < infinity ? result : x) : off_domain;
}

template <detail::AnyLanes V>
V sqrt(V x) {
  for (int lane = 0; lane < lane_count<detail::LaneOf<V>>; ++lane) {
    if constexpr (sizeof x[0] == 4) {
      x[lane] = __builtin_sqrtf(x[lane]);
    } else {
      x[lane] = __builtin_sqrt(x[lane]);
    }
  }
  return x;
}

// Scalar versions, so that a kernel can do without <cmath>, which is slow to compile.

template <detail::Real T>
T exp(T x) {
  return callsign::exp(detail::broadcast(x))[0];
}

template <detail::Real T>
T tanh(T x) {
  return callsign::tanh(detail::broadcast(x))[0];
}

template <detail::Real T>
T log(T x) {
  return callsign::log(detail::broadcast(x))[0];
}

template <detail::Real T>
T sqrt(T x) {
  return callsign::sqrt(detail::broadcast(x))[0];
}

}  // namespace callsign
