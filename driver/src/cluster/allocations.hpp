#pragma once

#include "wire/value_codec.hpp"

#include <mutex>

namespace callsign::driver {

/// Tensors that Cluster::allocate has made. Any thread may use this.
///
/// Each lies in a segment, where a payload of it alone would have its elements. When it is first
/// passed, the segment is sealed and becomes an object, and the caller's view of it turns
/// copy-on-write. So no later write reaches a task.
class Allocations {
 public:
  using Put = std::function<std::shared_ptr<detail::Referent>(wire::Payload)>;

  Tensor allocate(DType dtype, Shape shape);
  bool any() const { return any_; }
  /// Null unless the tensor is the whole of an allocation, and unchanged since it was first passed.
  std::shared_ptr<detail::Referent> stand_in(const Tensor& tensor, const Put& put);

 private:
  struct Allocation;

  std::mutex mutex_;
  std::atomic<bool> any_ = false;
  std::map<const void*, std::weak_ptr<Allocation>> by_address_;
};

}  // namespace callsign::driver
