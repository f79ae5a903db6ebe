// Typed, non-owning access to a tensor's elements. Kernels include this; keep it light.
#pragma once

#include <callsign/dtype.hpp>

#include <exception>

namespace callsign {

#ifdef __CUDACC__
// nvcc can't launch a __global__ template that has an argument of a class, an enum or an alias.
inline constexpr auto dynamic = nullptr;
using Dynamic = decltype(nullptr);
#else
/// The type of `dynamic`. It is not a number, so code that uses it as a length doesn't compile.
struct Dynamic {};

/// An extent that is known only at run time.
inline constexpr Dynamic dynamic{};
#endif

namespace detail {

/// Represents `dynamic` where extents are stored as numbers, as in the module ABI.
inline constexpr Index any_extent = -1;

constexpr Index extent_number(Dynamic /*extent*/) { return any_extent; }
constexpr Index extent_number(Index extent) { return extent; }

/// An exception that needs no standard header but <exception>.
class Refusal : public std::exception {
 public:
  const char* what() const noexcept override { return reason; }

  char reason[512] = {};
};

/// Throws a Refusal with a printf-style message.
[[noreturn, gnu::noinline, gnu::cold, gnu::format(printf, 1, 2)]] inline void refuse(
    const char* format, ...) {
  Refusal refusal;
  __builtin_va_list values;
  __builtin_va_start(values, format);
  __builtin_vsnprintf(refusal.reason, sizeof refusal.reason, format, values);
  __builtin_va_end(values);
  throw Refusal(refusal);
}

}  // namespace detail

template <class T, auto... Extents>
class Shaped;

namespace detail {

template <class T, auto... Extents>
struct Parts {};

template <class T, auto First, auto... Rest>
struct Parts<T, First, Rest...> {
  using Row = Shaped<T, Rest...>;
  using Rows = Shaped<T, dynamic, Rest...>;
};

/// The shape that a view's type declares, with `any_extent` for each run-time extent.
template <auto... Extents>
struct Declared {
  /// Has a spare last element, because a C++ array can't be empty.
  static constexpr Index extents[sizeof...(Extents) + 1] = {extent_number(Extents)..., 0};
  static constexpr Index size =
      ((extent_number(Extents) >= 0) && ...) ? (extent_number(Extents) * ... * 1) : any_extent;
};

template <class T, auto... Extents>
Declared<Extents...> declared_by(const Shaped<T, Extents...>& view);

/// The Declared shape of V, which is a Shaped or derives from one.
template <class V>
using DeclaredBy = decltype(detail::declared_by(std::declval<const V&>()));

}  // namespace detail

/// Row-major elements whose extents are each a constant or `dynamic`.
template <class T, auto... Extents>
class Shaped {
  using Declared = detail::Declared<Extents...>;

 public:
  using Element = T;
  static constexpr int rank = sizeof...(Extents);

  /// `shape` holds `rank` extents, which agree with the constant ones.
  Shaped(T* data, const Index* shape) : data_(data) {
    if constexpr (rank > 0) {
      __builtin_memcpy(shape_, shape, rank * sizeof(Index));
    }
  }

  /// Takes one size for each extent, or none if they are all constant.
  template <detail::Integer... Sizes>
  explicit Shaped(T* data, Sizes... sizes) : data_(data), shape_{static_cast<Index>(sizes)...} {
    if constexpr (sizeof...(Sizes) == 0) {
      static_assert(Declared::size >= 0, "give one size for each extent");
      __builtin_memcpy(shape_, Declared::extents, sizeof shape_);
    } else {
      static_assert(sizeof...(Sizes) == rank, "give one size for each extent");
      if (((detail::extent_number(Extents) >= 0 &&
            detail::extent_number(Extents) != static_cast<Index>(sizes)) ||
           ...)) {
        detail::refuse("a size differs from the constant extent that it is for");
      }
    }
  }

  /// Converts from a view that is writable, or that has more constant extents.
  template <class Other, auto... Others>
  Shaped(const Shaped<Other, Others...>& other) requires(std::is_convertible_v<Other*, T*> &&
                                                         ((detail::extent_number(Extents) < 0 ||
                                                           detail::extent_number(Extents) ==
                                                               detail::extent_number(Others)) &&
                                                          ...))
      : Shaped(other.data(), other.shape()) {}

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size(); }
  const Index* shape() const { return shape_; }

  /// Folds to a compile-time constant if the type fixes this extent.
  Index extent(int axis) const {
    return Declared::extents[axis] < 0 ? shape_[axis] : Declared::extents[axis];
  }

  Index size() const {
    if constexpr (Declared::size >= 0) {
      return Declared::size;
    } else {
      Index count = 1;
      for (int axis = 0; axis < rank; ++axis) {
        count *= extent(axis);
      }
      return count;
    }
  }

  /// The element at a flat position.
  T& operator[](Index position) const { return data_[position]; }

  /// The element at one index per axis.
  template <class... Indices>
  T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == rank, "give one index per axis");
    Index position = 0;
    [[maybe_unused]] int axis = 0;
    ((position = position * extent(axis++) + static_cast<Index>(indices)), ...);
    return data_[position];
  }

  /// The elements with this first index, as a view of one rank less.
  auto row(Index index) const {
    using Row = typename detail::Parts<T, Extents...>::Row;
    return Row(data_ + index * Row(data_, shape_ + 1).size(), shape_ + 1);
  }

  /// The rows from `first` up to, but not including, `last`.
  auto rows(Index first, Index last) const {
    typename detail::Parts<T, Extents...>::Rows part(row(first).data(), shape_);
    part.shape_[0] = last - first;
    return part;
  }

 private:
  template <class, auto...>
  friend class Shaped;
  template <class, auto...>
  friend class ShapedArray;

  T* data_;
  Index shape_[rank + 1] = {};
};

namespace detail {

template <template <class, auto...> class Form, class T, int Rank, auto... Extents>
struct AllDynamic : AllDynamic<Form, T, Rank - 1, dynamic, Extents...> {};

template <template <class, auto...> class Form, class T, auto... Extents>
struct AllDynamic<Form, T, 0, Extents...> {
  using Type = Form<T, Extents...>;
};

}  // namespace detail

/// Elements of a given rank, with every extent known only at run time.
template <class T, int Rank>
using View = typename detail::AllDynamic<Shaped, T, Rank>::Type;

}  // namespace callsign
