// Vectorised element-wise transforms and reductions over views of floats or doubles. Each treats
// its views as flat, whatever their rank. kernel.hpp includes this.
#pragma once

#include <callsign/lanes.hpp>
#include <callsign/view.hpp>

namespace callsign {
namespace detail {

template <class V>
concept AnyView = requires {
  typename DeclaredBy<V>;
};

template <class V>
using ElementOf = std::remove_const_t<typename V::Element>;

/// Whether a view may end in a partial vector. If not, the remainder code is not compiled.
template <class V>
inline constexpr bool may_have_remainder = DeclaredBy<V>::size % lane_count<ElementOf<V>> != 0;

template <class First, class... Others>
Index common_size(const First& first, const Others&... others) {
  static_assert((std::is_same_v<ElementOf<First>, ElementOf<Others>> && ...),
                "the views must have one dtype");
  [[maybe_unused]] const auto require_same = [&](Index size) {
    if (size != first.size()) {
      refuse("the views of one transform, sum or dot differ in size: %ld and %ld", first.size(),
             size);
    }
  };
  (require_same(others.size()), ...);
  return first.size();
}

/// Combines the lanes pairwise.
template <class V, class Combine>
LaneOf<V> fold_lanes(V lanes, const Combine& combine) {
  using T = LaneOf<V>;
  T items[lane_count<T>];
  store(items, lanes);
  for (Index half = lane_count<T> / 2; half > 0; half /= 2) {
    for (Index lane = 0; lane < half; ++lane) {
      items[lane] = combine(items[lane], items[lane + half]);
    }
  }
  return items[0];
}

/// Whether a view's length is a constant, and enough for `transform_by_fours` to pay.
template <class V>
inline constexpr bool is_long = DeclaredBy<V>::size >= 16 * lane_count<ElementOf<V>>;

/// A function such as exp is one long chain of steps, and a CPU can't look far enough ahead to
/// overlap several. So this takes four vectors at a time, and has g++ interleave their steps.
template <class T, class Function, class... In>
#ifndef __clang__
[[gnu::optimize("schedule-insns")]]
#endif
[[gnu::flatten, gnu::noinline]] void
transform_by_fours(T* to, Index count, Function function, const In*... from) {
  constexpr Index width = lane_count<T>;
  for (Index at = 0; at < count; at += 4 * width) {
    const Lanes<T> first = function(load(from + at)...);
    const Lanes<T> second = function(load(from + at + width)...);
    const Lanes<T> third = function(load(from + at + 2 * width)...);
    const Lanes<T> fourth = function(load(from + at + 3 * width)...);
    store(to + at, first);
    store(to + at + width, second);
    store(to + at + 2 * width, third);
    store(to + at + 3 * width, fourth);
  }
}

/// The greatest element if `Sign` is 1, and the least if it is -1.
template <int Sign, class In>
ElementOf<In> extreme(const In& in) {
  using T = ElementOf<In>;
  constexpr Index width = lane_count<T>;
  const auto better = [](auto a, auto b) {
    if constexpr (Sign > 0) {
      return a > b ? a : b;
    } else {
      return a < b ? a : b;
    }
  };
  const Index size = in.size();
  Lanes<T> even = broadcast(T(-Sign * __builtin_inf()));
  Lanes<T> odd = even;
  decltype(even != odd) has_nan{};
  const auto take = [&](Lanes<T>& best, Lanes<T> next) {
    best = better(next, best);
    has_nan |= next != next;  // NOLINT(misc-redundant-expression): true of NaN alone.
  };
  Index at = 0;
  for (; at + 2 * width <= size; at += 2 * width) {
    take(even, load(in.data() + at));
    take(odd, load(in.data() + at + width));
  }
  if (at + width <= size) {
    take(even, load(in.data() + at));
    at += width;
  }
  if constexpr (may_have_remainder<In>) {
    if (at < size) {
      take(odd, load_first(in.data() + at, size - at));
    }
  }
  // A true lane of a mask has all bits set, which is a NaN, and a sum propagates NaN.
  const T flag = fold_lanes(reinterpret_cast<Lanes<T>>(has_nan), [](T a, T b) { return a + b; });
  return flag == 0 ? fold_lanes(better(even, odd), better) : flag;
}

}  // namespace detail

/// Sets each element of `out` to `function` of the elements of `in` at the same place. The function
/// takes and returns Lanes. `out` may be one of the inputs, but must not overlap one otherwise.
template <detail::AnyView Out, class Function, detail::AnyView... In>
[[gnu::flatten]] void transform(const Out& out, Function function, const In&... in) {
  using T = typename Out::Element;
  constexpr Index width = lane_count<T>;
  const Index size = detail::common_size(out, in...);
  static_assert(std::is_same_v<decltype(function(detail::load(in.data())...)), Lanes<T>>,
                "the function must return Lanes; use a comparison as in x > 0 ? y : T(0)");
  if (((in.data() != out.data() && in.data() < out.data() + size &&
        out.data() < in.data() + size) ||
       ...)) {
    detail::refuse("the output of a transform overlaps an input, and is not that very input");
  }
  const Index whole = size - size % width;
  // Copy the pointers, or the compiler must assume that each store may change them.
  [&](auto* to, const auto*... from) {
    constexpr Index length = detail::DeclaredBy<Out>::size;
    constexpr Index by_fours = detail::is_long<Out> ? length - length % (4 * width) : 0;
    if constexpr (by_fours > 0) {
      detail::transform_by_fours(to, by_fours, function, from...);
    }
    if constexpr (by_fours != length) {
      for (Index at = by_fours; at < whole; at += width) {
        detail::store(to + at, function(detail::load(from + at)...));
      }
    }
    if constexpr (detail::may_have_remainder<Out>) {
      if (const Index rest = size - whole; rest > 0) {
        detail::store_first(to + whole, function(detail::load_first(from + whole, rest)...), rest);
      }
    }
  }(out.data(), in.data()...);
}

/// The sum of `function` of the elements at each place. The function takes and returns Lanes.
template <class Function, detail::AnyView First, detail::AnyView... Others>
[[gnu::flatten]] auto transform_sum(Function function, const First& first,
                                    const Others&... others) {
  using T = detail::ElementOf<First>;
  constexpr Index width = lane_count<T>;
  // Short blocks, added up in double, keep the error from growing with the length.
  constexpr Index block = 128 * width;
  const Index size = detail::common_size(first, others...);
  const auto term = [&](Index at) {
    return function(detail::load(first.data() + at), detail::load(others.data() + at)...);
  };
  static_assert(std::is_same_v<decltype(term(0)), Lanes<T>>,
                "the function must return Lanes; use a comparison as in x > 0 ? y : T(0)");
  double total = 0;
  Index at = 0;
  do {
    const Index end = size - at < block ? size : at + block;
    Lanes<T> sums[4] = {};
    for (; at + 4 * width <= end; at += 4 * width) {
      sums[0] += term(at);
      sums[1] += term(at + width);
      sums[2] += term(at + 2 * width);
      sums[3] += term(at + 3 * width);
    }
    for (; at + width <= end; at += width) {
      sums[0] += term(at);
    }
    if constexpr (detail::may_have_remainder<First>) {
      if (const Index rest = end - at; rest > 0) {
        const Lanes<T> terms = function(detail::load_first(first.data() + at, rest),
                                        detail::load_first(others.data() + at, rest)...);
        Lanes<T> kept{};
        __builtin_memcpy(&kept, &terms, static_cast<std::size_t>(rest) * sizeof(T));
        sums[1] += kept;
        at = end;
      }
    }
    total += detail::fold_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]),
                                [](T a, T b) { return a + b; });
  } while (at < size);
  return static_cast<T>(total);
}

template <detail::AnyView In>
auto sum(const In& in) {
  return callsign::transform_sum([](auto lanes) { return lanes; }, in);
}

template <detail::AnyView A, detail::AnyView B>
auto dot(const A& a, const B& b) {
  return callsign::transform_sum([](auto x, auto y) { return x * y; }, a, b);
}

/// Returns NaN if any element is NaN, and minus infinity for an empty view.
template <detail::AnyView In>
auto max(const In& in) {
  return detail::extreme<1>(in);
}

/// Returns NaN if any element is NaN, and infinity for an empty view.
template <detail::AnyView In>
auto min(const In& in) {
  return detail::extreme<-1>(in);
}

}  // namespace callsign
