#pragma once

#include "wire/value_codec.hpp"

#include <mutex>

namespace callsign::driver {

/// Tracks the tensors made by Cluster::allocate. Thread-safe.
///
/// Each tensor lives in its own segment, at the offset that its elements would have in an encoded
/// payload. When it is first passed, the segment is sealed and becomes an object, and the caller's
/// mapping becomes copy-on-write, so later writes never reach a task.
class Allocations {
 public:
  using Put = std::function<std::shared_ptr<detail::Referent>(wire::Payload)>;

  Tensor allocate(DType dtype, Shape shape);
  bool any() const { return any_; }
  /// Returns the sealed object. Null unless `tensor` is a whole allocation, unchanged since sealed.
  std::shared_ptr<detail::Referent> stand_in(const Tensor& tensor, const Put& put);

 private:
  struct Allocation;

  std::mutex mutex_;
  std::atomic<bool> any_ = false;
  std::map<const void*, std::weak_ptr<Allocation>> by_address_;
};

}  // namespace callsign::driver
