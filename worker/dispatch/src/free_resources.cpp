#include "dispatch/free_resources.hpp"

#include <algorithm>

namespace callsign::worker {

FreeResources::FreeResources(const wire::Capacity& capacity)
    : capacity_cpus_(capacity.cpus),
      cpus_(capacity.cpus),
      resources_(capacity.resources),
      gpus_(amount_of(capacity.resources, gpu_resource) / whole_unit, whole_unit) {}

FreeResources::FreeResources(const wire::Capacity& capacity, const ExecutorResources& allotted)
    : FreeResources(capacity) {
  std::ranges::fill(gpus_, 0);
  for (const std::uint32_t gpu : allotted.gpus) {
    gpus_[gpu] = allotted.gpu_share;
  }
}

std::optional<ExecutorResources> FreeResources::allot(const wire::Call& call) const {
  const bool lacks_cpus = (call.cpus > 0 || call.cpu_share > 0) &&
                          call.cpus + cpus_for_shares(cpu_shares_ + call.cpu_share) > cpus_;
  if (lacks_cpus || !covers(resources_, call.resources)) {
    return std::nullopt;
  }
  const std::uint64_t wanted = amount_of(call.resources, gpu_resource);
  ExecutorResources allotted{
      std::max(call.cpus, 1U),
      {},
      static_cast<std::uint32_t>(std::min<std::uint64_t>(wanted, whole_unit))};
  if (wanted == 0) {
    return allotted;
  }
  for (std::uint32_t gpu = 0; gpu < gpus_.size(); ++gpu) {
    if (gpus_[gpu] >= allotted.gpu_share) {
      allotted.gpus.push_back(gpu);
    }
  }
  std::ranges::stable_sort(
      allotted.gpus, [this](std::uint32_t a, std::uint32_t b) { return gpus_[a] < gpus_[b]; });
  allotted.gpus.resize(std::min<std::size_t>(allotted.gpus.size(), wanted / allotted.gpu_share));
  return allotted.suits(call) ? std::optional(allotted) : std::nullopt;
}

Resources FreeResources::largest_request() const {
  Resources most = resources_;
  if (!gpus_.empty()) {
    const auto whole = static_cast<std::uint64_t>(std::ranges::count(gpus_, whole_unit));
    set_amount(most, gpu_resource,
               whole > 0 ? whole * whole_unit : *std::ranges::max_element(gpus_));
  }
  return most;
}

bool FreeResources::has_gpus(const ExecutorResources& allotted) const {
  return std::ranges::all_of(allotted.gpus,
                             [&](std::uint32_t gpu) { return gpus_[gpu] >= allotted.gpu_share; });
}

void FreeResources::take(const ExecutorResources& allotted, const Resources& resources) {
  cpus_ -= allotted.cpus;
  cpu_shares_ += allotted.cpu_share;
  subtract(resources_, resources);
  for (const std::uint32_t gpu : allotted.gpus) {
    gpus_[gpu] -= std::min(gpus_[gpu], allotted.gpu_share);
  }
}

void FreeResources::give(const ExecutorResources& allotted, const Resources& resources) {
  cpus_ += allotted.cpus;
  cpu_shares_ -= allotted.cpu_share;
  add(resources_, resources);
  for (const std::uint32_t gpu : allotted.gpus) {
    gpus_[gpu] += allotted.gpu_share;
  }
}

void FreeResources::reserve(const wire::Call& call, bool with_cpus) {
  take({with_cpus ? call.cpus : 0, {}, 0, with_cpus ? call.cpu_share : 0}, call.resources);
  // Reserve every GPU, since it isn't yet known which ones the call will get.
  if (call.resources.contains(gpu_resource)) {
    resources_.erase(gpu_resource);
  }
}

void FreeResources::limit_gpus_to(const FreeResources& other) {
  std::transform(gpus_.begin(), gpus_.end(), other.gpus_.begin(), gpus_.begin(),
                 [](std::uint32_t ours, std::uint32_t theirs) { return std::min(ours, theirs); });
}

}  // namespace callsign::worker
