// The header for modules: kernel.hpp, plus Value, Tensor, Dict, strings and standard containers
// as arguments and results.
#pragma once

#include <callsign/kernel.hpp>
#include <callsign/value_bridge.hpp>

#include <optional>
#include <tuple>

namespace callsign::detail {

/// Any type that kernel.hpp doesn't carry directly goes by way of a Value.
template <class T>
struct Bridge {
  static T from(const abi::Value& value) {
    if constexpr (std::is_same_v<T, Value>) {
      return from_abi(value);
    } else {
      return from_abi(value).as<T>();
    }
  }

  static abi::Value to(const T& object, Scratch& scratch) {
    if constexpr (std::is_same_v<T, Value>) {
      return to_abi(object, scratch);
    } else {
      return to_abi(scratch.keep(to_value(object)), scratch);
    }
  }
};

/// Lets `to_value` put a view or an array into a list or a dict.
template <class T>
struct ConvertByBridge {
  static Value to(const T& elements) {
    Scratch scratch;
    return from_abi(Bridge<T>::to(elements, scratch));
  }
};

template <class T, auto... Extents>
struct Convert<Shaped<T, Extents...>> : ConvertByBridge<Shaped<T, Extents...>> {};

template <class T, auto... Extents>
struct Convert<ShapedArray<T, Extents...>> : ConvertByBridge<ShapedArray<T, Extents...>> {
  /// Used by Context::restore.
  static ShapedArray<T, Extents...> from(const Value& value) {
    using Form = Shaped<const T, Extents...>;
    const auto tensor = value.as<Tensor>();
    const auto elements = tensor.view<T, Form::rank>();
    for (int axis = 0; axis < Form::rank; ++axis) {
      const Index constant = Declared<Extents...>::extents[axis];
      if (constant >= 0 && constant != elements.extent(axis)) {
        throw SignatureMismatch(tensor.describe() + " differs from an array's constant extents");
      }
    }
    return copy_of(Form(elements.data(), elements.shape()));
  }
};

template <class T>
requires std::is_object_v<T>
struct Restore<T> {
  static std::optional<T> from(const abi::Value* saved) {
    return saved != nullptr ? std::optional<T>(from_abi(*saved).as<T>()) : std::nullopt;
  }
};

}  // namespace callsign::detail
