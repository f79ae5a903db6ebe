// Conversions between Value and ordinary C++ types: bool, integers, floats, std::string, Bytes,
// BigInt, DType, Tensor, Dict, Tagged, Table, and std::vector, std::map, std::optional, std::tuple,
// std::pair and std::array of them. value.hpp includes this.
#pragma once

#include <callsign/native_type.hpp>
#include <callsign/value.hpp>

#include <optional>

namespace callsign {
namespace detail {

[[noreturn]] inline void refuse_conversion(const std::string& expected, const Value& actual) {
  throw SignatureMismatch("expected " + expected + ", got " + actual.describe());
}

template <class T>
const T& exactly(const Value& value, const char* expected) {
  const T* held = value.get_if<T>();
  if (held == nullptr) {
    refuse_conversion(expected, value);
  }
  return *held;
}

inline std::optional<DType> parse_dtype(std::string_view name) {
  for (int number = 0; number < detail::dtype_count; ++number) {
    if (name == dtype_name(static_cast<DType>(number))) {
      return static_cast<DType>(number);
    }
  }
  return std::nullopt;
}

/// Converts a number to T, or returns nullopt. An int must stay exact. A float may round to a
/// narrower float, but not overflow.
template <Scalar T>
std::optional<T> fit_number(const Value& value) {
  const auto* integer = value.get_if<std::int64_t>();
  const auto* real = value.get_if<double>();
  if constexpr (std::is_same_v<T, bool>) {
    const auto* flag = value.get_if<bool>();
    return flag != nullptr ? std::optional<T>(*flag) : std::nullopt;
  } else if constexpr (Integer<T>) {
    if (const auto* big = value.get_if<BigInt>()) {
      return narrowed<T>(*big);
    }
    if (real != nullptr && *real >= -0x1p53 && *real <= 0x1p53 && __builtin_trunc(*real) == *real) {
      return fit_number<T>(static_cast<std::int64_t>(*real));
    }
    const bool fits = integer != nullptr && std::in_range<T>(*integer);
    return fits ? std::optional<T>(static_cast<T>(*integer)) : std::nullopt;
  } else {
    if (integer == nullptr && real == nullptr) {
      return std::nullopt;
    }
    using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
    const double given = real != nullptr ? *real : static_cast<double>(*integer);
    const T narrow(static_cast<Wide>(given));
    const auto kept = static_cast<double>(narrow);
    const bool fits = real != nullptr ? __builtin_isfinite(kept) == __builtin_isfinite(given)
                                      : kept >= -0x1p63 && kept < 0x1p63 &&
                                            static_cast<std::int64_t>(kept) == *integer;
    return fits ? std::optional<T>(narrow) : std::nullopt;
  }
}

/// Specialised with `from(const Value&)` and `to(T)` for each supported type.
template <class T>
struct Convert;

template <>
struct Native<Value> : NativeOf<NativeType::Kind::any> {};
template <>
struct Convert<Value> {
  static Value from(const Value& value) { return value; }
  static Value to(Value value) { return value; }
};

template <Scalar T>
struct Convert<T> {
  static T from(const Value& value) {
    const std::optional<T> number = fit_number<T>(value);
    if (!number) {
      refuse_conversion(std::string("a value that fits ") + dtype_name(dtype_of<T>), value);
    }
    return *number;
  }
  static Value to(T number) { return number; }
};

template <>
struct Native<std::string> : NativeOf<NativeType::Kind::str> {};
template <>
struct Convert<std::string> {
  static std::string from(const Value& value) { return exactly<std::string>(value, "str"); }
  static Value to(std::string text) { return text; }
};

template <>
struct Native<Bytes> : NativeOf<NativeType::Kind::bytes> {};
template <>
struct Convert<Bytes> {
  static Bytes from(const Value& value) { return exactly<Bytes>(value, "bytes"); }
  static Value to(Bytes bytes) { return bytes; }
};

template <>
struct Native<BigInt> : NativeOf<NativeType::Kind::any> {};
template <>
struct Convert<BigInt> {
  static BigInt from(const Value& value) {
    const auto* small = value.get_if<std::int64_t>();
    return small != nullptr ? BigInt(std::to_string(*small)) : exactly<BigInt>(value, "int");
  }
  static Value to(BigInt number) { return number; }
};

template <>
struct Native<Tensor> : NativeOf<NativeType::Kind::any_tensor> {};
template <>
struct Convert<Tensor> {
  static Tensor from(const Value& value) { return exactly<Tensor>(value, "tensor"); }
  static Value to(Tensor tensor) { return tensor; }
};

template <>
struct Native<Ref> : NativeOf<NativeType::Kind::tagged> {};
template <>
struct Convert<Ref> {
  static Ref from(const Value& value) {
    const Value* passed = value.content_of(ref_tag);
    return exactly<Ref>(passed != nullptr ? *passed : value, "a reference");
  }
  static Value to(Ref ref) { return ref; }
};

template <>
struct Native<Tagged> : NativeOf<NativeType::Kind::tagged> {};
template <>
struct Convert<Tagged> {
  static Tagged from(const Value& value) { return exactly<Tagged>(value, "a tagged value"); }
  static Value to(Tagged tagged) { return tagged; }
};

/// A pydantic model serves as the dict of its fields.
inline const Dict& dict_in(const Value& value) {
  const Value* model = value.content_of("model");
  return exactly<Dict>(model != nullptr ? model->at("fields") : value, "dict");
}

template <>
struct Native<Dict> : NativeOf<NativeType::Kind::dict, Value, Value> {};
template <>
struct Convert<Dict> {
  static Dict from(const Value& value) { return dict_in(value); }
  static Value to(Dict dict) { return dict; }
};

template <>
struct Convert<DType> {
  static DType from(const Value& value) {
    const std::optional<DType> dtype = parse_dtype(exactly<std::string>(value, "dtype"));
    if (!dtype) {
      refuse_conversion("the name of a dtype", value);
    }
    return *dtype;
  }
  static Value to(DType dtype) { return dtype_name(dtype); }
};

template <class T>
struct Native<std::optional<T>> : NativeOf<NativeType::Kind::optional, T> {};
template <class T>
struct Convert<std::optional<T>> {
  static std::optional<T> from(const Value& value) {
    return value.is_none() ? std::nullopt : std::optional<T>(Convert<T>::from(value));
  }
  static Value to(const std::optional<T>& maybe) {
    return maybe ? Convert<T>::to(*maybe) : Value();
  }
};

template <class T>
struct Native<std::vector<T>> : NativeOf<NativeType::Kind::list, T> {};
template <class T>
struct Convert<std::vector<T>> {
  static std::vector<T> from(const Value& value) {
    if (value.items() == nullptr) {
      refuse_conversion("list", value);
    }
    std::vector<T> items;
    items.reserve(value.items()->size());
    for (const Value& item : *value.items()) {
      items.push_back(Convert<T>::from(item));
    }
    return items;
  }

  static Value to(const std::vector<T>& items) {
    List list;
    list.reserve(items.size());
    for (const T& item : items) {
      list.push_back(Convert<T>::to(item));
    }
    return list;
  }
};

template <class K, class V>
struct Native<std::map<K, V>> : NativeOf<NativeType::Kind::dict, K, V> {};
template <class K, class V>
struct Convert<std::map<K, V>> {
  static std::map<K, V> from(const Value& value) {
    std::map<K, V> map;
    if (const Value* pairs = value.content_of("mapping")) {
      const auto entries = pairs->as<std::vector<std::pair<K, V>>>();
      return {entries.begin(), entries.end()};
    }
    for (const Dict::Entry& entry : dict_in(value)) {
      map.emplace(Convert<K>::from(key_value(entry.first)), Convert<V>::from(entry.second));
    }
    return map;
  }

  static Value to(const std::map<K, V>& map) {
    if constexpr (!Integer<K> && !std::is_same_v<K, std::string> && !std::is_same_v<K, DType>) {
      using Pairs = std::vector<std::pair<K, V>>;
      return Tagged("mapping", Convert<Pairs>::to(Pairs(map.begin(), map.end())));
    }
    Dict dict;
    for (const auto& entry : map) {
      dict.set(value_key(Convert<K>::to(entry.first)), Convert<V>::to(entry.second));
    }
    return dict;
  }
};

template <TupleLike T>
struct Convert<T> {
  static constexpr std::size_t size = std::tuple_size_v<T>;

  static T from(const Value& value) {
    if (value.items() == nullptr || value.items()->size() != size) {
      refuse_conversion("a tuple of " + std::to_string(size), value);
    }
    return [&]<std::size_t... At>(std::index_sequence<At...>) {
      return T{Convert<std::tuple_element_t<At, T>>::from((*value.items())[At])...};
    }
    (std::make_index_sequence<size>());
  }

  static Value to(const T& tuple) {
    return [&]<std::size_t... At>(std::index_sequence<At...>) {
      Tuple result;
      (result.items.push_back(Convert<std::tuple_element_t<At, T>>::to(get<At>(tuple))), ...);
      return result;
    }
    (std::make_index_sequence<size>());
  }
};

}  // namespace detail

template <class T>
T Value::as() const {
  return detail::Convert<T>::from(*this);
}

/// Makes a Value from any type listed at the top of this file, or that a Value constructor takes.
template <class T>
Value to_value(T&& object) {
  if constexpr (std::is_convertible_v<T, Value>) {
    return std::forward<T>(object);
  } else {
    return detail::Convert<std::remove_cvref_t<T>>::to(std::forward<T>(object));
  }
}

}  // namespace callsign
