#pragma once

#include <callsign/abi.hpp>

#include <algorithm>
#include <cstring>
#include <utility>

namespace callsign {

/// The matrix product for vectors of `VectorBytes`. Everything is inlined into `multiply`'s caller,
/// so that caller's target decides the instructions.
///
/// A block of b is first copied into panels, which are two vectors wide and stay in the L2 cache.
/// Six rows of a, which stay in L1, then meet each panel in turn. Their 12 sums, with 2 vectors of
/// b and one of a, fill the 16 registers that every CPU has.
template <class T, std::size_t VectorBytes>
class Multiplier {
 public:
  static constexpr Index room_bytes = 128 * 1024;

  /// `room` has `room_bytes`, aligned to 64.
  [[gnu::always_inline]] static void multiply(const abi::Product& product, void* room) {
    const Index blocks = std::max<Index>(product.depth - 1, 0) / max_depth + 1;
    for (Index number = 0; number < blocks; ++number) {
      Block block{product, static_cast<T*>(room), product.depth * number / blocks};
      block.depth = product.depth * (number + 1) / blocks - block.start;
      block.beta = number == 0 ? static_cast<T>(product.beta) : T(1);
      const Index most =
          room_bytes / Index{sizeof(T)} / std::max<Index>(block.depth, 1) / width * width;
      for (; block.left < product.columns; block.left += most) {
        block.columns = std::min(most, product.columns - block.left);
        pack(block);
        apply(block);
      }
    }
  }

 private:
  using Vector [[gnu::vector_size(VectorBytes), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;
  using Four [[gnu::vector_size(4 * sizeof(T)), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;
  static constexpr Index lanes = VectorBytes / sizeof(T);
  static constexpr Index width = 2 * lanes;
  static constexpr Index max_depth = 256;
  static constexpr Index max_rows = 6;

  /// The `depth` rows of b from `start`, and its `columns` columns from `left`.
  struct Block {
    const abi::Product& product;
    T* panels;
    Index start;
    Index depth = 0;
    Index left = 0;
    Index columns = 0;
    T beta = 0;
  };

  /// Some rows of a, within a block's depth.
  struct Rows {
    const T* first;
    Index row_stride;
    Index step_stride;
  };

  /// Copies the block, times alpha. Columns past its end are 0, and their sums are never stored.
  [[gnu::always_inline]] static void pack(const Block& block) {
    const abi::Product& product = block.product;
    const auto alpha = static_cast<T>(product.alpha);
    const Index step_stride = product.b_is_transposed ? 1 : product.columns;
    const Index column_stride = product.b_is_transposed ? product.depth : 1;
    for (Index left = 0; left < block.columns; left += width) {
      const T* b = static_cast<const T*>(product.b) + block.start * step_stride +
                   (block.left + left) * column_stride;
      T* panel = block.panels + left * block.depth;
      const Index columns = std::min(width, block.columns - left);
      Index step = 0;
      for (; columns == width && !product.b_is_transposed && step < block.depth; ++step) {
        const auto* from = reinterpret_cast<const Vector*>(b + step * step_stride);
        reinterpret_cast<Vector*>(panel)[2 * step] = from[0] * alpha;
        reinterpret_cast<Vector*>(panel)[2 * step + 1] = from[1] * alpha;
      }
      for (; columns == width && step + 4 <= block.depth; step += 4) {
        for (Index column = 0; column < width; column += 4) {
          transpose(panel + step * width + column, b + column * column_stride + step, column_stride,
                    alpha);
        }
      }
      for (; step < block.depth; ++step) {
        reinterpret_cast<Vector*>(panel)[2 * step] = Vector{};
        reinterpret_cast<Vector*>(panel)[2 * step + 1] = Vector{};
        for (Index column = 0; column < columns; ++column) {
          panel[step * width + column] = b[step * step_stride + column * column_stride] * alpha;
        }
      }
    }
  }

  /// Copies 4 by 4 elements into a panel.
  [[gnu::always_inline]] static void transpose(T* to, const T* from, Index stride, T alpha) {
    const Four a = *reinterpret_cast<const Four*>(from) * alpha;
    const Four b = *reinterpret_cast<const Four*>(from + stride) * alpha;
    const Four c = *reinterpret_cast<const Four*>(from + 2 * stride) * alpha;
    const Four d = *reinterpret_cast<const Four*>(from + 3 * stride) * alpha;
    const Four ab_low{a[0], b[0], a[1], b[1]};
    const Four ab_high{a[2], b[2], a[3], b[3]};
    const Four cd_low{c[0], d[0], c[1], d[1]};
    const Four cd_high{c[2], d[2], c[3], d[3]};
    *reinterpret_cast<Four*>(to) = Four{ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    *reinterpret_cast<Four*>(to + width) = Four{ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    *reinterpret_cast<Four*>(to + 2 * width) = Four{ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    *reinterpret_cast<Four*>(to + 3 * width) = Four{ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
  }

  [[gnu::always_inline]] static void apply(const Block& block) {
    const abi::Product& product = block.product;
    const auto* a = static_cast<const T*>(product.a);
    T gathered[max_depth * max_rows];
    for (Index top = 0, count = 0; top < product.rows; top += count) {
      // Take 8 rows as two tiles of 4, because a tile of 2 would wait on its own sums.
      count = product.rows - top == 8 ? 4 : std::min(max_rows, product.rows - top);
      Rows rows{a + top * product.depth + block.start, product.depth, 1};
      if (product.a_is_transposed) {
        // Its elements lie far apart, and would evict each other from the cache.
        const T* from = a + block.start * product.rows + top;
        for (Index step = 0; step < block.depth; ++step, from += product.rows) {
          count == max_rows ? std::memcpy(gathered + step * max_rows, from, max_rows * sizeof(T))
                            : std::memcpy(gathered + step * max_rows, from,
                                          static_cast<std::size_t>(count) * sizeof(T));
        }
        rows = {gathered, 1, max_rows};
      }
      T* c = static_cast<T*>(product.c) + top * product.columns + block.left;
      if (count > 4) {
        sweep<0, 1, 2, 3, 4, 5>(block, rows, count, c);
      } else {
        count > 1 ? sweep<0, 1, 2, 3>(block, rows, count, c) : sweep<0>(block, rows, count, c);
      }
    }
  }

  /// Multiplies `count` rows by every panel. Spare rows of the tile repeat the last one.
  template <Index... Row>
  [[gnu::always_inline]] static void sweep(const Block& block, const Rows& rows, Index count,
                                           T* c) {
    const T* const a[] = {rows.first + std::min(Row, count - 1) * rows.row_stride...};
    const Index stride = rows.step_stride;
    const Index c_stride = block.product.columns;
    const T beta = block.beta;
    const auto* b = reinterpret_cast<const Vector*>(block.panels);
    for (Index columns = block.columns; columns > 0; columns -= width, c += width) {
      Vector left[sizeof...(Row)] = {};
      Vector right[sizeof...(Row)] = {};
      const Vector* const end = b + 2 * block.depth;
#pragma GCC unroll 4
      for (Index at = 0; b != end; b += 2, at += stride) {
        const Vector b_left = b[0];
        const Vector b_right = b[1];
        ((left[Row] += a[Row][at] * b_left, right[Row] += a[Row][at] * b_right), ...);
      }
      ((Row < count ? write(c + Row * c_stride, left[Row], right[Row], columns, beta) : void()),
       ...);
    }
  }

  /// With a beta of 0, c may be uninitialised, so it is not read.
  [[gnu::always_inline]] static void write(T* c, const Vector& left, const Vector& right,
                                           Index columns, T beta) {
    if (columns >= width) {
      auto* to = reinterpret_cast<Vector*>(c);
      to[0] = beta == 0 ? left : left + beta * to[0];
      to[1] = beta == 0 ? right : right + beta * to[1];
    } else {
      T sums[width];
      reinterpret_cast<Vector*>(sums)[0] = left;
      reinterpret_cast<Vector*>(sums)[1] = right;
      write_narrow(c, sums, columns, beta);
    }
  }

  [[gnu::always_inline]] static void write_narrow(T* c, const T* sums, Index columns, T beta) {
    for (Index column = 0; column < columns; ++column) {
      c[column] = beta == 0 ? sums[column] : sums[column] + beta * c[column];
    }
  }
};

}  // namespace callsign
