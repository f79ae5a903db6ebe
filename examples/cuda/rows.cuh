// Softmax and layer norm. A block of threads takes each row.
#pragma once

#include <callsign/cuda.hpp>

#include <cub/block/block_reduce.cuh>

using callsign::DeviceShaped;
using callsign::Index;

template <class T, auto D>
using Rows = DeviceShaped<T, callsign::dynamic, D>;

constexpr int threads = 256;

/// Combines one value from each thread of the block, and gives the result to all of them.
template <class T, class Combine>
__device__ T across_block(T value, Combine combine) {
  using Reduce = cub::BlockReduce<T, threads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ T result;
  value = Reduce(storage).Reduce(value, combine);
  if (threadIdx.x == 0) {
    result = value;
  }
  __syncthreads();
  value = result;
  __syncthreads();
  return value;
}

template <class T>
__device__ T block_sum(T value) {
  return across_block(value, [](T a, T b) { return a + b; });
}

/// This thread's columns of a row. It holds the first few in registers, so that a row of a known
/// and moderate length is read from memory only once.
template <class T, auto D>
class Columns {
 public:
  __device__ explicit Columns(DeviceShaped<const T, D> row) : row_(row) {
#pragma unroll
    for (int at = 0; at < held; ++at) {
      const Index column = threadIdx.x + at * threads;
      values_[at] = column < row_.size() ? row_[column] : T(0);
    }
  }

  /// Calls `visit(column, value)` for each.
  template <class Visit>
  __device__ void each(Visit visit) const {
#pragma unroll
    for (int at = 0; at < held; ++at) {
      if (const Index column = threadIdx.x + at * threads; column < row_.size()) {
        visit(column, values_[at]);
      }
    }
    for (Index column = threadIdx.x + held * threads; column < row_.size(); column += threads) {
      visit(column, row_[column]);
    }
  }

 private:
  static constexpr int held = [] {
    if constexpr (std::is_integral_v<decltype(D)>) {
      return D > 32 * threads ? 32 : static_cast<int>(D > 0 ? (D - 1) / threads + 1 : 1);
    } else {
      return 4;
    }
  }();

  DeviceShaped<const T, D> row_;
  T values_[held];
};

template <class T, auto D>
__global__ void __launch_bounds__(threads) softmax_rows(Rows<T, D> y, Rows<const T, D> x) {
  const Columns<T, D> columns(x.row(blockIdx.x));
  T highest = -INFINITY;
  columns.each([&](Index, T value) { highest = fmax(highest, value); });
  highest = across_block(highest, [](T a, T b) { return fmax(a, b); });
  T total = 0;
  columns.each([&](Index, T value) { total += exp(value - highest); });
  const T share = 1 / block_sum(total);
  columns.each(
      [&](Index column, T value) { y(blockIdx.x, column) = exp(value - highest) * share; });
}

template <class T, auto D>
auto softmax(Rows<const T, D> x) {
  auto y = uninitialized_like(x);
  if (x.size() > 0) {
    softmax_rows<T, D><<<x.extent(0), threads, 0, callsign::stream()>>>(y.view(), x);
  }
  return y;
}

template <class T, auto D>
__global__ void __launch_bounds__(threads)
    normalize_rows(Rows<T, D> y, Rows<const T, D> x, const T* scale, const T* shift) {
  const Columns<T, D> columns(x.row(blockIdx.x));
  T total = 0;
  columns.each([&](Index, T value) { total += value; });
  const T mean = block_sum(total) / x.extent(1);
  T squares = 0;
  columns.each([&](Index, T value) { squares += (value - mean) * (value - mean); });
  const T gain = rsqrt(block_sum(squares) / x.extent(1) + T(1e-5));
  columns.each([&](Index column, T value) {
    y(blockIdx.x, column) = (value - mean) * gain * scale[column] + shift[column];
  });
}

template <class T, auto D>
auto layer_norm(Rows<const T, D> x, DeviceShaped<const T, D> scale,
                DeviceShaped<const T, D> shift) {
  auto y = uninitialized_like(x);
  if (x.size() > 0) {
    normalize_rows<T, D>
        <<<x.extent(0), threads, 0, callsign::stream()>>>(y.view(), x, scale.data(), shift.data());
  }
  return y;
}
