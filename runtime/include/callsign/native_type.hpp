// Describes C++ types as plain data, so that they can be checked against a signature, also across
// the module ABI. Kernels include this; keep it light.
#pragma once

#include <callsign/dtype.hpp>
#include <callsign/view.hpp>

#include <utility>

namespace callsign::detail {

/// The layout and the numbering are part of the module ABI.
struct NativeType {
  enum class Kind : std::uint8_t {
    any,
    none,
    scalar,
    str,
    bytes,
    dtype,
    any_tensor,
    tensor,
    optional,
    list,
    tuple,
    dict,
    tagged,
    table
  };

  Kind kind;
  DType dtype = DType::boolean;              ///< For a scalar or a tensor.
  std::uint32_t count = 0;                   ///< The length of `extents` or `items`.
  const Index* extents = nullptr;            ///< For a tensor: each a constant or `any_extent`.
  const NativeType* const* items = nullptr;  ///< For a container: the types of its items.
};

/// Specialised, with a member `type`, for each C++ type that can be an argument or a result.
template <class T>
struct Native {
  static_assert(sizeof(T) == 0,
                "this C++ type can't be an argument or a result; for strings, containers, Tensor "
                "and Value, a module must include <callsign/module.hpp>");
};

template <NativeType::Kind Kind, class... Items>
struct NativeOf {
  static constexpr const NativeType* items[] = {&Native<std::remove_cvref_t<Items>>::type...,
                                                nullptr};
  static constexpr NativeType type{Kind, DType::boolean, sizeof...(Items), nullptr, items};
};

template <>
struct Native<void> : NativeOf<NativeType::Kind::none> {};

template <>
struct Native<DType> : NativeOf<NativeType::Kind::dtype> {};

template <Scalar T>
struct Native<T> {
  static constexpr NativeType type{NativeType::Kind::scalar, dtype_of<T>};
};

template <class T, auto... Extents>
struct Native<Shaped<T, Extents...>> {
  static constexpr NativeType type{NativeType::Kind::tensor, dtype_of<T>, sizeof...(Extents),
                                   Declared<Extents...>::extents};
};

/// std::tuple, std::pair and std::array.
template <class T>
concept TupleLike = requires {
  std::tuple_size<T>::value;
};

template <class T, std::size_t... Positions>
auto native_tuple(std::index_sequence<Positions...>)
    -> NativeOf<NativeType::Kind::tuple, std::tuple_element_t<Positions, T>...>;

template <TupleLike T>
struct Native<T> : decltype(native_tuple<T>(std::make_index_sequence<std::tuple_size_v<T>>())) {};

/// A function's types, as a tuple of its result and then its parameters.
template <class Result, class... Parameters>
inline constexpr const NativeType& native_function =
    NativeOf<NativeType::Kind::tuple, Result, Parameters...>::type;

}  // namespace callsign::detail
