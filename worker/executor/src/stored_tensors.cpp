#include "stored_tensors.hpp"

#include <fmt/core.h>

namespace callsign::worker {

void StoredTensors::add(wire::ObjectName name, const Value& object) {
  add_tensors(name, object, entries_.size());
}

/// `first` is the position in `entries_` of the object's first tensor.
void StoredTensors::add_tensors(wire::ObjectName name, const Value& value, std::size_t first) {
  // A device view is an argument, or an item of a tuple.
  if (const List* items = value.items()) {
    for (const Value& item : *items) {
      add_tensors(name, item, first);
    }
  } else if (const auto* tensor = value.get_if<Tensor>(); tensor != nullptr && tensor->size() > 0) {
    entries_.push_back({*tensor, name, entries_.size() - first});
  }
}

std::string StoredTensors::name_of(const void* elements) const {
  for (const Entry& entry : entries_) {
    if (entry.tensor.data() == elements) {
      return fmt::format("{:x} {:x} {}", entry.object.high, entry.object.low, entry.position);
    }
  }
  return "";
}

}  // namespace callsign::worker
