#include "node/ledger.hpp"

#include <algorithm>

namespace callsign::worker {

Ledger::Ledger(const wire::Capacity& capacity)
    : cpus_(capacity.cpus),
      resources_(capacity.resources),
      gpus_(amount_of(capacity.resources, gpu_resource) / whole_unit, whole_unit) {}

std::optional<Outfit> Ledger::outfit_for(const wire::Call& call) const {
  if (call.cpus > cpus_ || !covers(resources_, call.resources)) {
    return std::nullopt;
  }
  const std::uint64_t wanted = amount_of(call.resources, gpu_resource);
  Outfit outfit{
      call.cpus, {}, static_cast<std::uint32_t>(std::min<std::uint64_t>(wanted, whole_unit))};
  if (wanted == 0) {
    return outfit;
  }
  for (std::uint32_t gpu = 0; gpu < gpus_.size(); ++gpu) {
    if (gpus_[gpu] >= outfit.gpu_share) {
      outfit.gpus.push_back(gpu);
    }
  }
  std::stable_sort(outfit.gpus.begin(), outfit.gpus.end(),
                   [this](std::uint32_t a, std::uint32_t b) { return gpus_[a] < gpus_[b]; });
  outfit.gpus.resize(std::min<std::size_t>(outfit.gpus.size(), wanted / outfit.gpu_share));
  return outfit.suits(call) ? std::optional(outfit) : std::nullopt;
}

Resources Ledger::largest_request() const {
  Resources most = resources_;
  if (!gpus_.empty()) {
    const auto whole =
        static_cast<std::uint64_t>(std::count(gpus_.begin(), gpus_.end(), whole_unit));
    set_amount(most, gpu_resource,
               whole > 0 ? whole * whole_unit : *std::max_element(gpus_.begin(), gpus_.end()));
  }
  return most;
}

bool Ledger::has_gpus(const Outfit& outfit) const {
  return std::all_of(outfit.gpus.begin(), outfit.gpus.end(),
                     [&](std::uint32_t gpu) { return gpus_[gpu] >= outfit.gpu_share; });
}

void Ledger::take(const Outfit& outfit, const Resources& resources) {
  cpus_ -= std::min(cpus_, outfit.cpus);
  subtract(resources_, resources);
  for (const std::uint32_t gpu : outfit.gpus) {
    gpus_[gpu] -= std::min(gpus_[gpu], outfit.gpu_share);
  }
}

void Ledger::give(const Outfit& outfit, const Resources& resources) {
  cpus_ += outfit.cpus;
  add(resources_, resources);
  for (const std::uint32_t gpu : outfit.gpus) {
    gpus_[gpu] += outfit.gpu_share;
  }
}

void Ledger::reserve(const wire::Call& call, bool with_cpus) {
  take({with_cpus ? call.cpus : 0}, call.resources);
  // Which devices it will get is not known yet.
  if (call.resources.contains(gpu_resource)) {
    resources_.erase(gpu_resource);
  }
}

void Ledger::limit_gpus_to(const Ledger& other) {
  std::transform(gpus_.begin(), gpus_.end(), other.gpus_.begin(), gpus_.begin(),
                 [](std::uint32_t ours, std::uint32_t theirs) { return std::min(ours, theirs); });
}

}  // namespace callsign::worker
