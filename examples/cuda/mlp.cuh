// One step of SGD on a network of three layers, with ReLU and softmax cross-entropy. cuBLAS does
// the products, so a module that includes this must link it.
#pragma once

#include <callsign/cuda.hpp>

#include <cublas_v2.h>

#include <stdexcept>
#include <tuple>

using callsign::DeviceArray;
using callsign::DeviceView;
using callsign::Index;

template <class T>
using Matrix = DeviceView<const T, 2>;
template <class T>
using Vector = DeviceView<const T, 1>;

inline void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(cublasGetStatusString(status));
  }
}

/// An executor keeps its GPU and its stream, so one handle serves all of its calls.
inline cublasHandle_t cublas() {
  static const cublasHandle_t handle = [] {
    cublasHandle_t made = nullptr;
    check_cublas(cublasCreate(&made));
    check_cublas(cublasSetStream(made, callsign::stream()));
    return made;
  }();
  return handle;
}

/// c = alpha op(a) op(b) + beta c. cuBLAS is column-major, so this asks it for the transposes.
template <class T>
void multiply(DeviceView<T, 2> c, Matrix<T> a, cublasOperation_t of_a, Matrix<T> b,
              cublasOperation_t of_b, T alpha = 1, T beta = 0) {
  const auto size = [](const auto& matrix, int axis) {
    return static_cast<int>(matrix.extent(axis));
  };
  const auto call = [&](auto gemm) {
    check_cublas(gemm(cublas(), of_b, of_a, size(c, 1), size(c, 0),
                      size(a, of_a == CUBLAS_OP_N ? 1 : 0), &alpha, b.data(), size(b, 1), a.data(),
                      size(a, 1), &beta, c.data(), size(c, 1)));
  };
  if constexpr (std::is_same_v<T, float>) {
    call(cublasSgemm);
  } else {
    call(cublasDgemm);
  }
}

template <class Body>
__global__ void each_index_kernel(Index count, Body body) {
  if (const Index at = blockIdx.x * Index{blockDim.x} + threadIdx.x; at < count) {
    body(at);
  }
}

template <class Body>
void each_index(Index count, Body body) {
  each_index_kernel<<<count / 256 + 1, 256, 0, callsign::stream()>>>(count, body);
}

/// x w + b, and then at least `floor`.
template <class T>
DeviceArray<T, 2> layer(Matrix<T> x, Matrix<T> w, Vector<T> b, T floor) {
  auto out = DeviceArray<T, 2>::uninitialized(x.extent(0), w.extent(1));
  const auto y = out.view();
  multiply<T>(y, x, CUBLAS_OP_N, w, CUBLAS_OP_N);
  each_index(y.size(), [=] __device__(Index at) {
    const T sum = y[at] + b[at % b.size()];
    y[at] = sum < floor ? floor : sum;
  });
  return out;
}

/// Turns scores into the gradient of the summed loss, and returns the mean loss.
template <class T>
DeviceArray<double, 0> cross_entropy(DeviceView<T, 2> scores, Vector<Index> labels) {
  DeviceArray<double, 0> mean;
  double* const loss = mean.data();
  each_index(scores.extent(0), [=] __device__(Index at) {
    const auto row = scores.row(at);
    T highest = row[0];
    for (const T score : row) {
      highest = fmax(highest, score);
    }
    T total = 0;
    for (const T score : row) {
      total += exp(score - highest);
    }
    atomicAdd(loss, (highest + log(total) - row[labels[at]]) / double(scores.extent(0)));
    for (T& score : row) {
      score = exp(score - highest) / total;
    }
    row[labels[at]] -= 1;
  });
  return mean;
}

/// From the gradient at a layer's output to that before the ReLU which made its input, `x`.
template <class T>
DeviceArray<T, 2> backward(Matrix<T> x, Matrix<T> w, Matrix<T> gradient) {
  auto out = uninitialized_like(x);
  const auto earlier = out.view();
  multiply<T>(earlier, gradient, CUBLAS_OP_N, w, CUBLAS_OP_T);
  each_index(x.size(), [=] __device__(Index at) { earlier[at] = x[at] > 0 ? earlier[at] : 0; });
  return out;
}

/// A layer's parameters, on the GPU.
template <class T>
struct Layer {
  DeviceArray<T, 2> w;
  DeviceArray<T, 1> b;
};

template <class T>
void descend(Layer<T>& parameters, Matrix<T> x, Matrix<T> gradient, T step) {
  multiply<T>(parameters.w, x, CUBLAS_OP_T, gradient, CUBLAS_OP_N, -step, 1);
  const auto b = parameters.b.view();
  // A warp adds up each column.
  each_index(32 * b.size(), [=] __device__(Index at) {
    T sum = 0;
    for (Index row = at % 32; row < gradient.extent(0); row += 32) {
      sum += gradient(row, at / 32);
    }
    for (int distance = 16; distance > 0; distance /= 2) {
      sum += __shfl_down_sync(~0U, sum, distance);
    }
    if (at % 32 == 0) {
      b[at / 32] -= step * sum;
    }
  });
}

template <class T>
struct Network {
  /// Copies the parameters, since arguments are read-only.
  Network(Matrix<T> w1, Vector<T> b1, Matrix<T> w2, Vector<T> b2, Matrix<T> w3, Vector<T> b3)
      : first{copy_of(w1), copy_of(b1)},
        second{copy_of(w2), copy_of(b2)},
        third{copy_of(w3), copy_of(b3)} {}

  /// Updates the parameters, and returns the loss before that. Each label must be a class's number.
  DeviceArray<double, 0> train(Matrix<T> x, Vector<Index> labels, double rate) {
    const auto h1 = layer<T>(x, first.w, first.b, 0);
    const auto h2 = layer<T>(h1, second.w, second.b, 0);
    const auto g3 = layer<T>(h2, third.w, third.b, -INFINITY);
    auto loss = cross_entropy<T>(g3, labels);
    const auto g2 = backward<T>(h2, third.w, g3);
    const auto g1 = backward<T>(h1, second.w, g2);
    const auto step = static_cast<T>(rate / static_cast<double>(x.extent(0)));
    descend<T>(first, x, g1, step);
    descend<T>(second, h1, g2, step);
    descend<T>(third, h2, g3, step);
    return loss;
  }

  /// Like `train`, but checks the labels, which it takes on the host.
  double step(Matrix<T> x, callsign::View<const Index, 1> labels, double rate) {
    if (x.extent(1) != first.w.extent(0)) {
      throw std::invalid_argument("x does not have as many columns as the network has inputs");
    }
    for (const Index label : labels) {
      if (label < 0 || label >= third.b.size()) {
        throw std::invalid_argument("a label is not the number of a class");
      }
    }
    return to_host(train(x, to_device(labels), rate))[0];
  }

  Layer<T> first;
  Layer<T> second;
  Layer<T> third;
};
