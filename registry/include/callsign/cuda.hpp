// The header for CUDA modules: kernel.hpp, plus views and arrays whose elements are on the GPU.
// For strings, containers, Tensor and Value, include module.hpp as well.
#pragma once

#ifndef __CUDACC__
#error "callsign/cuda.hpp is for nvcc: give the module's file the ending .cu"
#endif

#include <callsign/kernel.hpp>

namespace callsign {

/// Like Shaped, but the elements are on the GPU, so only device code can read them. Pass it to a
/// __global__ function by value. As a parameter of a registered function, it gets the argument.
template <class T, auto... Extents>
class DeviceShaped {
 public:
  using Element = T;
  static constexpr int rank = sizeof...(Extents);

  /// `data` is a device pointer. `shape` holds `rank` extents, which agree with the constant ones.
  __host__ __device__ DeviceShaped(T* data, const Index* shape) : data_(data) {
    for (int axis = 0; axis < rank; ++axis) {
      shape_[axis] = shape[axis];
    }
  }

  /// Converts from a view that is writable, or that has more constant extents.
  template <class Other, auto... Others>
  requires std::is_convertible_v<Shaped<Other, Others...>, Shaped<T, Extents...>>
      __host__ __device__ DeviceShaped(const DeviceShaped<Other, Others...>& other)
      : DeviceShaped(other.data(), other.shape()) {}

  __host__ __device__ T* data() const { return data_; }
  __host__ __device__ T* begin() const { return data_; }
  __host__ __device__ T* end() const { return data_ + size(); }
  __host__ __device__ const Index* shape() const { return shape_; }

  /// Folds to a compile-time constant if the type fixes this extent.
  __host__ __device__ Index extent(int axis) const {
    constexpr Index declared[] = {detail::extent_number(Extents)..., 0};
    return declared[axis] < 0 ? shape_[axis] : declared[axis];
  }

  __host__ __device__ Index size() const {
    Index count = 1;
    for (int axis = 0; axis < rank; ++axis) {
      count *= extent(axis);
    }
    return count;
  }

  /// The element at a flat position.
  __device__ T& operator[](Index position) const { return data_[position]; }

  /// The element at one index per axis.
  template <class... Indices>
  __device__ T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == rank, "give one index per axis");
    Index position = 0;
    [[maybe_unused]] int axis = 0;
    ((position = position * extent(axis++) + static_cast<Index>(indices)), ...);
    return data_[position];
  }

  /// The elements with this first index, as a view of one rank less.
  __host__ __device__ auto row(Index index) const { return row_of<Extents...>(index); }

 private:
  template <class, auto...>
  friend class DeviceShapedArray;

  template <auto First, auto... Rest>
  __host__ __device__ DeviceShaped<T, Rest...> row_of(Index index) const {
    return {data_ + index * DeviceShaped<T, Rest...>(data_, shape_ + 1).size(), shape_ + 1};
  }

  T* data_;
  Index shape_[rank + 1] = {};
};

/// A DeviceShaped whose extents are all given at run time.
template <class T, int Rank>
using DeviceView = typename detail::AllDynamic<DeviceShaped, T, Rank>::Type;

namespace detail {

/// Throws if an extent is negative, or if the size doesn't fit a number.
inline std::uint64_t bytes_of(std::size_t element_bytes, int rank, const Index* shape) {
  std::uint64_t bytes = element_bytes;
  for (int axis = 0; axis < rank; ++axis) {
    const auto extent = static_cast<std::uint64_t>(shape[axis]);
    if (shape[axis] < 0 || (extent > 0 && bytes > INT64_MAX / extent)) {
      refuse("cannot allocate a DeviceArray: an extent is negative or too large");
    }
    bytes *= extent;
  }
  return bytes;
}

template <class View>
std::uint64_t bytes_of(const View& view) {
  return bytes_of(sizeof(typename View::Element), View::rank, view.shape());
}

}  // namespace detail

/// New memory on the GPU. As a result, it is copied to the host. An actor may keep one between its
/// calls. A __global__ function takes its `view()`.
template <class T, auto... Extents>
class DeviceShapedArray : public DeviceShaped<T, Extents...> {
  using Base = DeviceShaped<T, Extents...>;

 public:
  /// Fills the array with zeros. Takes one size for each extent, or none if they are all constant.
  template <detail::Integer... Sizes>
  explicit DeviceShapedArray(Sizes... sizes)
      : DeviceShapedArray(Shaped<T, Extents...>(nullptr, sizes...).shape(), true) {}

  /// Like the constructor, but skips zeroing, for a caller that will write every element.
  template <detail::Integer... Sizes>
  static DeviceShapedArray uninitialized(Sizes... sizes) {
    return with_shape(Shaped<T, Extents...>(nullptr, sizes...).shape());
  }

  /// Like `uninitialized`. `shape` holds `rank` extents, which agree with the constant ones.
  static DeviceShapedArray with_shape(const Index* shape) { return {shape, false}; }

  DeviceShapedArray(DeviceShapedArray&& other) noexcept : Base(other.view()) {
    other.data_ = nullptr;
  }
  DeviceShapedArray& operator=(DeviceShapedArray&& other) noexcept {
    const Base before = view();
    static_cast<Base&>(*this) = other.view();
    static_cast<Base&>(other) = before;
    return *this;
  }
  /// Work that is already on the task's stream may go on using the elements.
  ~DeviceShapedArray() {
    if (this->data_ != nullptr) {
      detail::host->gpu->release(detail::host->self, this->data_);
    }
  }

  Base view() const { return {this->data(), this->shape()}; }

 private:
  DeviceShapedArray(const Index* shape, bool is_zeroed) : Base(nullptr, shape) {
    void* memory = nullptr;
    detail::use_gpu(&abi::Gpu::allocate, detail::bytes_of(view()), is_zeroed, &memory);
    this->data_ = static_cast<T*>(memory);
  }
};

/// A DeviceShapedArray whose extents are all given at run time.
template <class T, int Rank>
using DeviceArray = typename detail::AllDynamic<DeviceShapedArray, T, Rank>::Type;

/// A new array of the same dtype and shape, for a caller that will write every element.
template <class T, auto... Extents>
auto uninitialized_like(const DeviceShaped<T, Extents...>& model) {
  return DeviceShapedArray<std::remove_const_t<T>, Extents...>::with_shape(model.shape());
}

/// Copies within the GPU, on the task's stream.
template <class T, auto... Extents>
auto copy_of(const DeviceShaped<T, Extents...>& elements) {
  auto copy = uninitialized_like(elements);
  check_cuda(cudaMemcpyAsync(copy.data(), elements.data(), detail::bytes_of(elements),
                             cudaMemcpyDeviceToDevice, stream()));
  return copy;
}

template <class T, auto... Extents>
auto to_device(const Shaped<T, Extents...>& elements) {
  auto copy = DeviceShapedArray<std::remove_const_t<T>, Extents...>::with_shape(elements.shape());
  detail::use_gpu(&abi::Gpu::upload, copy.data(), elements.data(), detail::bytes_of(elements));
  return copy;
}

/// Waits for the GPU's work so far, and throws if any of it has failed.
template <class T, auto... Extents>
auto to_host(const DeviceShaped<T, Extents...>& elements) {
  detail::end_call();
  auto copy = uninitialized_like(Shaped<T, Extents...>(nullptr, elements.shape()));
  detail::use_gpu(&abi::Gpu::download, copy.data(), elements.data(), detail::bytes_of(elements));
  return copy;
}

namespace detail {

template <class T, auto... Extents>
struct Native<DeviceShaped<T, Extents...>> : Native<Shaped<T, Extents...>> {};

template <class T, auto... Extents>
struct Native<DeviceShapedArray<T, Extents...>> : Native<Shaped<T, Extents...>> {};

template <class T, auto... Extents>
struct Bridge<DeviceShaped<T, Extents...>> {
  static DeviceShaped<T, Extents...> from(const abi::Value& value) {
    static_assert(std::is_const_v<T>, "arguments are read-only: take DeviceView<const T, Rank>");
    const abi::Tensor& tensor = *value.tensor;
    void* data = nullptr;
    use_gpu(&abi::Gpu::lend, tensor.data, bytes_of(sizeof(T), sizeof...(Extents), tensor.shape),
            &data);
    return {static_cast<T*>(data), tensor.shape};
  }

  static abi::Value to(const DeviceShaped<T, Extents...>& view, Scratch& scratch) {
    using OnHost = ShapedArray<std::remove_const_t<T>, Extents...>;
    return Bridge<OnHost>::to(scratch.keep(to_host(view)), scratch);
  }
};

template <class T, auto... Extents>
struct Bridge<DeviceShapedArray<T, Extents...>> {
  static abi::Value to(const DeviceShapedArray<T, Extents...>& array, Scratch& scratch) {
    return Bridge<DeviceShaped<T, Extents...>>::to(array, scratch);
  }
};

}  // namespace detail
}  // namespace callsign
