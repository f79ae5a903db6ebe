#pragma once

#include <callsign/dtype.hpp>
#include <callsign/error.hpp>
#include <callsign/view.hpp>

#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <vector>

namespace callsign {

using Shape = std::vector<Index>;

namespace detail {
struct TensorOver;
}

/// A contiguous, row-major array whose elements start on a 64-byte boundary.
///
/// Copies share their elements until one of them asks for mutable access. Don't keep a mutable view
/// or pointer across a copy: writes through it would show in both tensors. Such writes never affect
/// a task that is already submitted.
class Tensor {
 public:
  static constexpr std::size_t alignment = 64;
  static constexpr std::size_t max_rank = 32;

  Tensor() : Tensor(uninitialized(DType::f32, {0})) {}

  static Tensor uninitialized(DType dtype, Shape shape) {
    const std::size_t size = bytes_for(dtype, shape);
    // Aligning by hand keeps large blocks on the allocator's ordinary path.
    const std::shared_ptr<void> block(::operator new(size + alignment),
                                      [](void* memory) { ::operator delete(memory); });
    const std::size_t skip = -reinterpret_cast<std::uintptr_t>(block.get()) % alignment;
    std::byte* start = static_cast<std::byte*>(block.get()) + skip;
    return {dtype, std::move(shape), {block, start}, size, true};
  }

  static Tensor zeros(DType dtype, Shape shape) {
    Tensor tensor = uninitialized(dtype, std::move(shape));
    std::memset(tensor.data_.get(), 0, tensor.byte_size());
    return tensor;
  }

  /// Copies row-major elements from `data`.
  static Tensor copy_of(DType dtype, Shape shape, const void* data) {
    Tensor tensor = uninitialized(dtype, std::move(shape));
    if (tensor.bytes_ > 0) {
      std::memcpy(tensor.data_.get(), data, tensor.bytes_);
    }
    return tensor;
  }

  /// Copies `elements` into a tensor of the given shape.
  template <class T>
  static Tensor of(const std::vector<T>& elements, Shape shape) {
    if (bytes_for(dtype_of<T>, shape) != elements.size() * sizeof(T)) {
      throw SignatureMismatch(std::to_string(elements.size()) + " elements don't fill " +
                              describe(dtype_of<T>, shape));
    }
    Tensor tensor = uninitialized(dtype_of<T>, std::move(shape));
    std::uninitialized_copy(elements.begin(), elements.end(), static_cast<T*>(tensor.data_.get()));
    return tensor;
  }

  template <class T>
  static Tensor of(const std::vector<T>& elements) {
    return of(elements, {static_cast<Index>(elements.size())});
  }

  /// Shares memory that `data` keeps alive, and never writes to it. Misaligned memory is copied.
  static Tensor borrow(DType dtype, Shape shape, const std::shared_ptr<const void>& data) {
    if (reinterpret_cast<std::uintptr_t>(data.get()) % alignment != 0) {
      return copy_of(dtype, std::move(shape), data.get());
    }
    const std::size_t size = bytes_for(dtype, shape);
    return {dtype, std::move(shape), std::const_pointer_cast<void>(data), size, false};
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  Index size() const { return static_cast<Index>(bytes_ / dtype_size(dtype_)); }
  std::size_t byte_size() const { return bytes_; }
  const void* data() const { return data_.get(); }

  void* mutable_data() {
    if (!writable_ || data_.use_count() > 1) {
      *this = copy_of(dtype_, shape_, data());
    }
    is_exposed_ = true;
    return data_.get();
  }

  /// Throws SignatureMismatch unless the tensor has this element type and rank.
  template <class T, int Rank>
  View<const T, Rank> view() const {
    require(dtype_of<T>, Rank);
    return {static_cast<const T*>(data()), shape_.data()};
  }

  template <class T, int Rank>
  View<T, Rank> mutable_view() {
    require(dtype_of<T>, Rank);
    T* elements = static_cast<T*>(mutable_data());
    return {elements, shape_.data()};
  }

  /// The type in signature syntax: "f32[3,4]".
  std::string describe() const { return describe(dtype_, shape_); }

  /// Compares bits, so a NaN equals itself.
  friend bool operator==(const Tensor& a, const Tensor& b) {
    return a.dtype_ == b.dtype_ && a.shape_ == b.shape_ &&
           (a.bytes_ == 0 || std::memcmp(a.data(), b.data(), a.bytes_) == 0);
  }

 private:
  friend struct detail::TensorOver;

  /// The byte size for this dtype and shape. Throws LimitExceeded for an impossible shape.
  static std::size_t bytes_for(DType dtype, const Shape& shape) {
    if (shape.size() > max_rank) {
      throw LimitExceeded("a tensor has " + std::to_string(shape.size()) +
                          " dimensions; the limit is " + std::to_string(max_rank));
    }
    auto size = static_cast<Index>(dtype_size(dtype));
    bool empty = false;
    for (const Index extent : shape) {
      empty = empty || extent == 0;
      if (extent < 0 || (extent > 0 && __builtin_mul_overflow(size, extent, &size))) {
        throw LimitExceeded("no tensor can have the shape " + describe(dtype, shape));
      }
    }
    return empty ? 0 : static_cast<std::size_t>(size);
  }

  Tensor(DType dtype, Shape shape, std::shared_ptr<void> data, std::size_t bytes, bool writable)
      : data_(std::move(data)),
        shape_(std::move(shape)),
        bytes_(bytes),
        dtype_(dtype),
        writable_(writable) {}

  static std::string describe(DType dtype, const Shape& shape) {
    std::string text = dtype_name(dtype);
    text += '[';
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      text += axis == 0 ? "" : ",";
      text += std::to_string(shape[axis]);
    }
    return text + ']';
  }

  void require(DType dtype, int rank) const {
    if (dtype != dtype_ || rank != this->rank()) {
      throw SignatureMismatch(std::string("expected a tensor of ") + dtype_name(dtype) +
                              " with rank " + std::to_string(rank) + ", got " + describe());
    }
  }

  std::shared_ptr<void> data_;
  Shape shape_;
  std::size_t bytes_;
  DType dtype_;
  bool writable_;
  /// Someone may hold a pointer through which the elements can be written.
  bool is_exposed_ = false;
};

}  // namespace callsign
