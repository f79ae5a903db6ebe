// Typed, non-owning access to a tensor's elements. Kernels include this; keep it light.
#pragma once

#include <callsign/dtype.hpp>

namespace callsign {

/// An extent that is known only at run time.
inline constexpr Index dynamic = -1;

/// Row-major elements whose extents are each a constant or `dynamic`.
template <class T, Index... Extents>
class Shaped {
 public:
  using Element = T;
  static constexpr int rank = sizeof...(Extents);
  /// One more than the rank, because an array can't be empty.
  static constexpr Index declared[rank + 1] = {Extents..., 0};

  /// `shape` holds `rank` extents, which agree with the constant ones.
  Shaped(T* data, const Index* shape) : data_(data) {
    for (int axis = 0; axis < rank; ++axis) {
      shape_[axis] = shape[axis];
    }
  }

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size(); }
  const Index* shape() const { return shape_; }

  Index extent(int axis) const { return declared[axis] == dynamic ? shape_[axis] : declared[axis]; }

  Index size() const {
    Index count = 1;
    for (int axis = 0; axis < rank; ++axis) {
      count *= extent(axis);
    }
    return count;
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

 private:
  T* data_;
  Index shape_[rank + 1] = {};
};

namespace detail {

template <template <class, Index...> class Form, class T, int Rank, Index... Extents>
struct AllDynamic : AllDynamic<Form, T, Rank - 1, dynamic, Extents...> {};

template <template <class, Index...> class Form, class T, Index... Extents>
struct AllDynamic<Form, T, 0, Extents...> {
  using Type = Form<T, Extents...>;
};

}  // namespace detail

/// Elements of a given rank, with every extent known only at run time.
template <class T, int Rank>
using View = typename detail::AllDynamic<Shaped, T, Rank>::Type;

}  // namespace callsign
