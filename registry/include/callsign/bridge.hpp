// Carries C++ objects across the ABI, for the types that need no standard header.
#pragma once

#include <callsign/abi.hpp>
#include <callsign/view.hpp>

#include <new>

namespace callsign::detail {

/// Holds the nodes of an abi::Value tree for as long as it is borrowed.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    while (last_ != nullptr) {
      Block* block = std::exchange(last_, last_->previous);
      block->destroy(block + 1);
      ::operator delete(block);
    }
  }

  /// Allocates `count` uninitialised plain structs.
  template <class T>
  T* array(std::size_t count) {
    return static_cast<T*>(add(count * sizeof(T)));
  }

  /// Keeps an object that the tree points into.
  template <class T>
  const T& keep(T object) {
    const T* kept = new (add(sizeof(T))) T(std::move(object));
    last_->destroy = [](void* held) { static_cast<T*>(held)->~T(); };
    return *kept;
  }

 private:
  struct Block {
    Block* previous;
    void (*destroy)(void*);
  };

  void* add(std::size_t bytes) {
    last_ = new (::operator new(sizeof(Block) + bytes)) Block{last_, [](void* /*plain*/) {}};
    return last_ + 1;
  }

  Block* last_ = nullptr;
};

inline abi::Value abi_value(abi::Value::Kind kind, std::uint64_t size = 0) {
  return {kind, size, {0}};
}

inline abi::Value abi_tensor(const abi::Tensor& tensor, Scratch& scratch) {
  abi::Value value = abi_value(abi::Value::Kind::tensor);
  value.tensor = &scratch.keep(tensor);
  return value;
}

/// Specialised with `from(abi::Value)` and `to(T, Scratch&)`. module.hpp adds the other types.
/// Arguments were checked against the signature, and the signature against T, so `from` can't fail.
template <class T>
struct Bridge;

template <Scalar T>
struct Bridge<T> {
  static T from(const abi::Value& value) {
    if constexpr (Real<T>) {
      return T(
          static_cast<std::conditional_t<std::is_same_v<T, double>, double, float>>(value.real));
    } else {
      return static_cast<T>(value.integer);
    }
  }

  static abi::Value to(T number, Scratch& /*scratch*/) {
    using Kind = abi::Value::Kind;
    abi::Value value =
        abi_value(Real<T> ? Kind::real : (Integer<T> ? Kind::integer : Kind::boolean));
    if constexpr (Real<T>) {
      value.real = static_cast<double>(number);
    } else {
      value.integer = static_cast<std::int64_t>(+number);
      value.size = std::is_unsigned_v<T> && value.integer < 0 ? 1 : 0;
    }
    return value;
  }
};

template <>
struct Bridge<DType> {
  static DType from(const abi::Value& value) {
    auto dtype = DType::boolean;
    while (__builtin_strlen(dtype_name(dtype)) != value.size ||
           __builtin_memcmp(dtype_name(dtype), value.bytes, value.size) != 0) {
      dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
    }
    return dtype;
  }

  static abi::Value to(DType dtype, Scratch& /*scratch*/) {
    abi::Value value = abi_value(abi::Value::Kind::str, __builtin_strlen(dtype_name(dtype)));
    value.bytes = dtype_name(dtype);
    return value;
  }
};

template <class T, auto... Extents>
struct Bridge<Shaped<T, Extents...>> {
  static Shaped<T, Extents...> from(const abi::Value& value) {
    static_assert(std::is_const_v<T>, "arguments are read-only: take View<const T, Rank>");
    return {static_cast<T*>(__builtin_assume_aligned(value.tensor->data, 64)), value.tensor->shape};
  }

  static abi::Value to(const Shaped<T, Extents...>& view, Scratch& scratch) {
    void* data = const_cast<std::remove_const_t<T>*>(view.data());
    return abi_tensor(
        {data, view.shape(), sizeof...(Extents), dtype_of<T>, nullptr, nullptr, nullptr}, scratch);
  }
};

template <TupleLike T>
struct Bridge<T> {
  static constexpr std::size_t size = std::tuple_size_v<T>;

  template <std::size_t At>
  using Item = Bridge<std::remove_cvref_t<std::tuple_element_t<At, T>>>;

  static T from(const abi::Value& value) {
    return [&]<std::size_t... At>(std::index_sequence<At...>) {
      return T{Item<At>::from(value.items[At])...};
    }
    (std::make_index_sequence<size>());
  }

  static abi::Value to(const T& tuple, Scratch& scratch) {
    auto* items = scratch.array<abi::Value>(size);
    [&]<std::size_t... At>(std::index_sequence<At...>) {
      ((items[At] = Item<At>::to(get<At>(tuple), scratch)), ...);
    }
    (std::make_index_sequence<size>());
    abi::Value value = abi_value(abi::Value::Kind::tuple, size);
    value.items = items;
    return value;
  }
};

}  // namespace callsign::detail
