// The matrix product. kernel.hpp includes this.
#pragma once

#include <callsign/task.hpp>

namespace callsign {
namespace detail {

/// One operand of a product. `rows` and `columns` are its extents after any transposition.
template <class T>
struct Factor {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "matmul takes float or double");

  const T* data;
  Index rows;
  Index columns;
  bool is_transposed;

  Factor(const T* elements, Index row_count, Index column_count, bool transposed)
      : data(elements), rows(row_count), columns(column_count), is_transposed(transposed) {}

  template <class Element, auto Rows, auto Columns>
  Factor(const Shaped<Element, Rows, Columns>& matrix)
      : Factor(matrix.data(), matrix.extent(0), matrix.extent(1), false) {}

  T at(Index row, Index column) const {
    return data[is_transposed ? column * rows + row : row * columns + column];
  }
};

/// For a function that is called directly. In a task, the executor has much faster code.
template <class T>
#ifdef CALLSIGN_COMPILED_BY_WORKER
[[gnu::cold]]
#endif
void multiply_plainly(T* c, const Factor<T>& a, const Factor<T>& b, T alpha, T beta) {
  for (Index at = 0; at < a.rows * b.columns; ++at) {
    T sum = 0;
    for (Index step = 0; step < a.columns; ++step) {
      sum += a.at(at / b.columns, step) * b.at(step, at % b.columns);
    }
    c[at] = beta == 0 ? alpha * sum : alpha * sum + beta * c[at];
  }
}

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
  if (host != nullptr) {
    host->multiply(host->self, &product);
  } else {
    multiply_plainly(c, a, b, alpha, beta);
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
