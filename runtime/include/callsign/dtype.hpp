// Element types. Kernels include this, so it stays free of slow standard headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace callsign {

using Index = std::int64_t;

/// The numbering is part of the wire format and of the module ABI.
enum class DType : std::uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128
};

namespace detail {
inline constexpr int dtype_count = 15;
}

constexpr const char* dtype_name(DType dtype) {
  constexpr const char* names[detail::dtype_count] = {"bool", "i8",  "i16", "i32", "i64",
                                                      "u8",   "u16", "u32", "u64", "f16",
                                                      "bf16", "f32", "f64", "c64", "c128"};
  return names[static_cast<int>(dtype)];
}

constexpr std::size_t dtype_size(DType dtype) {
  constexpr std::size_t sizes[detail::dtype_count] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return sizes[static_cast<int>(dtype)];
}

/// IEEE binary16. Arithmetic goes through float; narrowing rounds to nearest, ties to even.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;

  explicit constexpr Float16(float value) : bits(0) {
    const auto word = __builtin_bit_cast(std::uint32_t, value);
    const std::uint32_t magnitude = word & 0x7fffffffU;
    std::uint32_t half = 0;
    if (magnitude > 0x7f800000U) {
      half = 0x7e00U;
    } else if (magnitude >= 0x47800000U) {
      half = 0x7c00U;
    } else if (magnitude < 0x38800000U) {
      // Floats near 0.5 are 2^-24 apart, like subnormal halves, so the addition does the rounding.
      half = __builtin_bit_cast(std::uint32_t, __builtin_bit_cast(float, magnitude) + 0.5F) -
             0x3f000000U;
    } else {
      half = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    bits = static_cast<std::uint16_t>(half | ((word >> 16U) & 0x8000U));
  }

  constexpr operator float() const {
    const std::uint32_t rest = bits & 0x7fffU;
    float magnitude = static_cast<float>(rest) * 0x1p-24F;
    if (rest >= 0x0400U) {
      const std::uint32_t bias = rest >= 0x7c00U ? 0x70000000U : 0x38000000U;
      magnitude = __builtin_bit_cast(float, (rest << 13U) + bias);
    }
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
};

/// The upper half of a float, with the same rules as Float16.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;

  explicit constexpr BFloat16(float value) : bits(0) {
    const auto word = __builtin_bit_cast(std::uint32_t, value);
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    const std::uint32_t rounded = is_nan ? word | 0x400000U : word + 0x7fffU + ((word >> 16U) & 1U);
    bits = static_cast<std::uint16_t>(rounded >> 16U);
  }

  constexpr operator float() const {
    return __builtin_bit_cast(float, static_cast<std::uint32_t>(bits) << 16U);
  }
};

namespace detail {

template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool> && !std::is_same_v<T, char>;

template <class T>
concept Real = std::is_same_v<T, float> || std::is_same_v<T, double> ||
    std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
concept Scalar = std::is_same_v<T, bool> || Integer<T> || Real<T>;

// Recognises std::complex without the cost of including it.
template <class T>
concept Complex = requires(T number) {
  number.imag();
}
&&std::is_floating_point_v<typename T::value_type> && sizeof(T) <= 16;

template <class T>
constexpr DType find_dtype() {
  static_assert(Scalar<T> || Complex<T>, "this C++ type is not a tensor element type");
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (Integer<T>) {
    constexpr DType narrowest = std::is_signed_v<T> ? DType::i8 : DType::u8;
    return static_cast<DType>(static_cast<int>(narrowest) + __builtin_ctz(sizeof(T)));
  } else if constexpr (sizeof(T) == 2) {
    return std::is_same_v<T, Float16> ? DType::f16 : DType::bf16;
  } else if constexpr (Real<T>) {
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  } else {
    return sizeof(T) == 8 ? DType::c64 : DType::c128;
  }
}

}  // namespace detail

template <class T>
inline constexpr DType dtype_of = detail::find_dtype<std::remove_const_t<T>>();

}  // namespace callsign
