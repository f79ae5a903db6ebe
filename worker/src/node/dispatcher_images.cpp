// Which images the Dispatcher keeps, for which drivers, and their executors.
#include "node/dispatcher.hpp"

#include <algorithm>

namespace callsign::worker {
namespace {

/// Long enough for the next of a driver's leftover tasks to arrive.
constexpr std::chrono::seconds leftover_wait{1};

}  // namespace

bool Dispatcher::add_image(ImageId id) {
  return start_executor(images_.emplace(id, Image{id}).first->second, {});
}

void Dispatcher::discard_image(ImageId id) { images_.at(id).phase = Image::Phase::retired; }

void Dispatcher::serve(const Build& build) {
  for (auto& [id, image] : images_) {
    image.phase = build.contains(id) ? Image::Phase::current : Image::Phase::retired;
  }
  for (const auto& [id, catalog] : build) {
    for (const CatalogEntry& entry : catalog) {
      const bool is_plain = entry.role == Role::function && !entry.signature.yields();
      images_.at(id).functions.push_back(
          {entry.signature.name, entry.role, is_plain, &tallies_[entry.signature.name]});
    }
  }
}

void Dispatcher::driver_reloaded(DriverId id) {
  Driver& driver = drivers_.at(id);
  Grant& grant = driver.grants.emplace_back(Grant{driver.functions, {}});
  for (auto& [image_id, image] : images_) {
    if (image.phase == Image::Phase::current) {
      grant.images.push_back(&image);
      driver.functions += image.functions.size();
    }
  }
  if (driver.grants.size() > bounds::max_builds_per_driver) {
    driver.grants.pop_front();
  }
}

Dispatcher::Image* Dispatcher::locate(const Driver& driver, wire::Call& call) {
  const auto grant =
      std::find_if(driver.grants.rbegin(), driver.grants.rend(),
                   [&](const Grant& each) { return each.first_function <= call.function; });
  if (grant == driver.grants.rend()) {
    return nullptr;
  }
  call.function -= static_cast<std::uint32_t>(grant->first_function);
  for (Image* image : grant->images) {
    if (call.function < image->functions.size()) {
      return image;
    }
    call.function -= static_cast<std::uint32_t>(image->functions.size());
  }
  return nullptr;
}

/// An idle one that suits the job, perhaps new. Null if the job must wait for one.
Dispatcher::Executor* Dispatcher::executor_for(Job& job, const Ledger& spare) {
  Image& image = *job.image;
  const auto suits = [&](const Executor* executor) {
    return executor->outfit.suits(job.call) && spare.has_gpus(executor->outfit);
  };
  if (const auto found = std::find_if(image.idle.rbegin(), image.idle.rend(), suits);
      found != image.idle.rend()) {
    return *found;
  }
  // Executors that are slow to exit must not pile up.
  const auto dying = std::count_if(executors_.begin(), executors_.end(),
                                   [](const auto& entry) { return entry.second.dying; });
  if (dying > 2 * std::int64_t{settings_.capacity.cpus}) {
    return nullptr;
  }
  // An executor keeps its GPU's memory even while it is idle or dying.
  Ledger unclaimed(settings_.capacity);
  for (const auto& [id, executor] : executors_) {
    unclaimed.take(executor.outfit, {});
  }
  Ledger untouched = spare;
  untouched.limit_gpus_to(unclaimed);
  const std::optional<Outfit> outfit = untouched.outfit_for(job.call);
  if (!outfit) {
    vacate_gpus(*spare.outfit_for(job.call));
    return nullptr;
  }
  // There is room for each CPU to have a spare one with another outfit.
  if (image.executors >= 2 * std::size_t{settings_.capacity.cpus} && !image.idle.empty()) {
    kill(*image.idle.front());
    image.idle.erase(image.idle.begin());
  }
  return now_ >= next_start_at_ && start_executor(image, *outfit) ? image.idle.back() : nullptr;
}

void Dispatcher::vacate_gpus(const Outfit& outfit) {
  for (auto& [id, image] : images_) {
    std::erase_if(image.idle, [&](Executor* executor) {
      const std::vector<std::uint32_t>& theirs = executor->outfit.gpus;
      if (std::find_first_of(theirs.begin(), theirs.end(), outfit.gpus.begin(),
                             outfit.gpus.end()) != theirs.end()) {
        kill(*executor);
      }
      return executor->dying;
    });
  }
}

/// Adds an idle executor. If the host refuses, those that exist carry the load for a while, and
/// those of other images make room.
bool Dispatcher::start_executor(Image& image, const Outfit& outfit) {
  const ExecutorId id{++executors_started_};
  if (!effects_.start(id, image.id, outfit)) {
    next_start_at_ = now_ + std::chrono::seconds(1);
    if (executors_.empty()) {
      count_load_failure(image);
    }
    for (auto& [other_id, other] : images_) {
      if (other.phase != Image::Phase::loading) {
        kill_idle(other, {});
      }
    }
    return false;
  }
  ++image.executors;
  image.idle.push_back(&executors_.emplace(id, Executor{id, &image, outfit, now_}).first->second);
  return true;
}

void Dispatcher::count_load_failure(Image& image) {
  ++image.load_failures;
  cannot_load_ = cannot_load_ || (image.broken() && image.phase == Image::Phase::current);
}

/// An old build's executors may hold a GPU, so they go as soon as no driver is still on it.
void Dispatcher::retire_images() {
  for (auto entry = images_.begin(); entry != images_.end();) {
    Image& image = entry++->second;
    if (image.phase != Image::Phase::retired) {
      continue;
    }
    const auto has_it = [&](const Grant& grant) {
      return std::count(grant.images.begin(), grant.images.end(), &image) > 0;
    };
    bool granted = false;
    bool in_use = false;
    for (const auto& [id, driver] : drivers_) {
      granted = granted || std::any_of(driver.grants.begin(), driver.grants.end(), has_it);
      in_use = in_use || has_it(driver.grants.back());
    }
    if (!in_use) {
      kill_idle(image, granted ? leftover_wait : Duration());
    }
    if (!granted && image.executors == 0 && image.jobs == 0) {
      effects_.forget(image.id);
      images_.erase(ImageId{image.id});
    }
  }
}

void Dispatcher::kill_idle(Image& image, Duration idle_for) {
  std::erase_if(image.idle, [&](Executor* executor) {
    if (now_ - executor->head_since >= idle_for) {
      kill(*executor);
    }
    return executor->dying;
  });
}

}  // namespace callsign::worker
