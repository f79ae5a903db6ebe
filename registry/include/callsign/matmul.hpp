// The matrix product. kernel.hpp includes this.
#pragma once

#include <callsign/lanes.hpp>
#include <callsign/task.hpp>

namespace callsign {
namespace detail {

/// One operand of a product. `rows` and `columns` are its extents after any transposition.
template <class T>
struct Factor {
  const T* data;
  Index rows;
  Index columns;
  bool is_transposed;

  Factor(const T* elements, Index row_count, Index column_count, bool transposed)
      : data(elements), rows(row_count), columns(column_count), is_transposed(transposed) {}

  template <class Element, auto Rows, auto Columns>
  Factor(const Shaped<Element, Rows, Columns>& matrix)
      : Factor(matrix.data(), matrix.extent(0), matrix.extent(1), false) {}

  Index row_stride() const { return is_transposed ? 1 : columns; }
  Index column_stride() const { return is_transposed ? rows : 1; }
};

/// Works in tiles of 6 or 4 rows by two vectors, which fill the 16 registers that every CPU has.
/// Sizes are run-time values, so one instantiation serves all of a kernel's products. That is quick
/// to compile, and constant sizes would give the same innermost loop.
template <class T>
class Multiplier {
 public:
  [[gnu::noinline]] static void multiply(T* c, const Factor<T>& a, const Factor<T>& b, T alpha,
                                         T beta) {
    Multiplier work;
    work.a_row_ = a.row_stride();
    work.a_step_ = a.column_stride();
    work.c_row_ = b.columns;
    work.alpha_ = alpha;
    const Index blocks = (a.columns - 1) / max_depth + 1;
    for (Index top = 0; top < a.rows; top += max_rows) {
      for (Index block = 0; block < blocks; ++block) {
        const Index start = a.columns * block / blocks;
        work.depth_ = a.columns * (block + 1) / blocks - start;
        work.beta_ = block == 0 ? beta : T(1);
        for (Index left = 0; left < b.columns; left += width) {
          work.columns_ = b.columns - left < width ? b.columns - left : width;
          work.pack(b.data + start * b.row_stride() + left * b.column_stride(), b.row_stride(),
                    b.column_stride());
          work.apply(c + top * b.columns + left, a.data + top * work.a_row_ + start * work.a_step_,
                     a.rows - top < max_rows ? a.rows - top : max_rows);
        }
      }
    }
  }

 private:
  using V = Lanes<T>;
  static constexpr Index half = lane_count<T>;
  static constexpr Index width = 2 * half;
  /// A panel of b takes 16 KiB so that it stays in the L1 cache. A block of a stays in L2.
  static constexpr Index max_depth = 16384 / (width * Index{sizeof(T)});
  static constexpr Index max_rows = 288;

  [[gnu::noinline]] void pack(const T* b, Index row_stride, Index column_stride) {
    const Index depth = depth_;
    if (column_stride == 1 && columns_ == width) {
      for (Index step = 0; step < depth; ++step, b += row_stride) {
        panel_[step][0] = load(b);
        panel_[step][1] = load(b + half);
      }
      return;
    }
    // Spare lanes repeat the last column. Their sums are never stored.
    for (Index side = 0; side < 2; ++side) {
      gather(side, b, row_stride, column_stride, std::make_integer_sequence<Index, half>());
    }
  }

  template <Index... Lane>
  void gather(Index side, const T* b, Index row_stride, Index column_stride,
              std::integer_sequence<Index, Lane...> /*lanes*/) {
    const Index first = side * half;
    const Index last = columns_ - 1;
    const Index offsets[] = {(first + Lane < last ? first + Lane : last) * column_stride...};
    for (Index step = 0, depth = depth_; step < depth; ++step, b += row_stride) {
      panel_[step][side] = V{b[offsets[Lane]]...};
    }
  }

  /// Multiplies rows of a by the panel.
  [[gnu::noinline]] void apply(T* c, const T* a, Index rows) const {
    while (rows > 0) {
      V sums[6][2];
      // Take 8 rows as two tiles of 4, because 6 and 2 would waste half of the second tile.
      const Index taken = rows == 8 ? 4 : (rows < 6 ? rows : 6);
      if (taken > 4) {
        accumulate<0, 1, 2, 3, 4, 5>(sums, a, taken - 1);
      } else {
        accumulate<0, 1, 2, 3>(sums, a, taken - 1);
      }
      write(c, sums, taken);
      a += taken * a_row_;
      c += taken * c_row_;
      rows -= taken;
    }
  }

  /// Spare rows of the tile repeat row `last`.
  template <Index... Row>
  void accumulate(V (&out)[6][2], const T* a, Index last) const {
    const T* const rows[] = {a + (Row < last ? Row : last) * a_row_...};
    V left[sizeof...(Row)] = {};
    V right[sizeof...(Row)] = {};
    for (Index step = 0, at = 0; step < depth_; ++step, at += a_step_) {
      const V b_left = panel_[step][0];
      const V b_right = panel_[step][1];
      ((left[Row] += rows[Row][at] * b_left, right[Row] += rows[Row][at] * b_right), ...);
    }
    ((out[Row][0] = left[Row] * alpha_, out[Row][1] = right[Row] * alpha_), ...);
  }

  /// With a beta of 0, c may be uninitialised, so it is not read.
  void write(T* c, V (*sums)[2], Index rows) const {
    const T beta = beta_;
    const Index c_row = c_row_;
    if (columns_ != width) {
      return write_narrow(c, sums, rows);
    }
    for (V(*end)[2] = sums + rows; sums != end; ++sums, c += c_row) {
      store(c, beta == 0 ? (*sums)[0] : (*sums)[0] + beta * load(c));
      store(c + half, beta == 0 ? (*sums)[1] : (*sums)[1] + beta * load(c + half));
    }
  }

  [[gnu::noinline]] void write_narrow(T* c, V (*sums)[2], Index rows) const {
    const std::size_t bytes = static_cast<std::size_t>(columns_) * sizeof(T);
    for (Index row = 0; row < rows; ++row, c += c_row_) {
      if (beta_ != 0) {
        V before[2] = {};
        __builtin_memcpy(before, c, bytes);
        sums[row][0] += beta_ * before[0];
        sums[row][1] += beta_ * before[1];
      }
      __builtin_memcpy(c, sums[row], bytes);
    }
  }

  V panel_[max_depth][2];
  Index depth_;
  Index columns_;
  Index a_row_;
  Index a_step_;
  Index c_row_;
  T alpha_;
  T beta_;
};

/// Up to this many multiplications, Multiplier beats OpenBLAS (docs/performance.md). A portable x86
/// build gets a lower limit: it has half of a BLAS's vector width, and no fused multiply-add.
#if defined(__x86_64__) && !defined(__AVX2__)
inline constexpr double most_for_own_product = 1 << 12;
#else
inline constexpr double most_for_own_product = 1 << 24;
#endif

template <class T>
[[gnu::noinline]] void multiply(T* c, Index rows, Index columns, const Factor<T>& a,
                                const Factor<T>& b, T alpha, T beta) {
  if (a.rows != rows || b.columns != columns || a.columns != b.rows) {
    refuse(
        "matmul(c, a, b) needs the shapes c[m,n], a[m,k] and b[k,n], and got c[%ld,%ld], "
        "a[%ld,%ld] and b[%ld,%ld]",
        rows, columns, a.rows, a.columns, b.rows, b.columns);
  }
  const auto overlaps = [&](const Factor<T>& factor) {
    return factor.data < c + rows * columns && c < factor.data + factor.rows * factor.columns;
  };
  if (overlaps(a) || overlaps(b)) {
    refuse("matmul(c, a, b) needs a c that overlaps neither a nor b");
  }
  const abi::Product product{dtype_of<T>, a.is_transposed, b.is_transposed, rows, columns,
                             a.columns,   a.data,          b.data,          c,    alpha,
                             beta};
  const double work = static_cast<double>(rows * columns) * static_cast<double>(a.columns);
  if (work <= most_for_own_product || host == nullptr || !host->multiply(host->self, &product)) {
    Multiplier<T>::multiply(c, a, b, alpha, beta);
  }
}

}  // namespace detail

/// A transposed operand for `matmul`. Nothing is copied.
template <class T, auto Rows, auto Columns>
detail::Factor<std::remove_const_t<T>> transposed(const Shaped<T, Rows, Columns>& matrix) {
  return {matrix.data(), matrix.extent(1), matrix.extent(0), true};
}

/// c = alpha a b + beta c, for floats or doubles. With a beta of 0, c may be uninitialised.
template <class T, auto Rows, auto Columns>
void matmul(const Shaped<T, Rows, Columns>& c, const std::type_identity_t<detail::Factor<T>>& a,
            const std::type_identity_t<detail::Factor<T>>& b, std::type_identity_t<T> alpha = 1,
            std::type_identity_t<T> beta = 0) {
  detail::multiply(c.data(), c.extent(0), c.extent(1), a, b, alpha, beta);
}

}  // namespace callsign
