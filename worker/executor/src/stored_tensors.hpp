#pragma once

#include "wire/messages.hpp"

#include <callsign/value.hpp>

namespace callsign::worker {

/// Knows which of a call's tensors came out of stored objects. An object never changes, so a copy
/// of such a tensor, as on a GPU, can serve later calls.
class StoredTensors {
 public:
  void add(wire::ObjectName name, const Value& object);
  /// As TaskContext::name_of.
  std::string name_of(const void* elements) const;

 private:
  struct Entry {
    /// Held, so that no other tensor can get its address.
    Tensor tensor;
    wire::ObjectName object;
    std::size_t position;
  };

  void add_tensors(wire::ObjectName name, const Value& value, std::size_t first);

  std::vector<Entry> entries_;
};

}  // namespace callsign::worker
