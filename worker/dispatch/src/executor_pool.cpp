#include "executor_pool.hpp"

#include <algorithm>

namespace callsign::worker::dispatch {
namespace {

/// Long enough for the next of a driver's leftover tasks to arrive.
constexpr std::chrono::seconds leftover_wait{1};
/// Long enough for the next recursion to find the last one's executors.
constexpr std::chrono::seconds surplus_wait{5};

}  // namespace

bool ExecutorPool::add_image(ImageId id) {
  return start_executor(images_.emplace(id, Image{id}).first->second, {}, nullptr);
}

void ExecutorPool::make_current(const Dispatcher::Build& build) {
  for (auto& [id, image] : images_) {
    image.phase = build.contains(id) ? Image::Phase::current : Image::Phase::retired;
  }
}

void ExecutorPool::grant_current(Driver& driver) {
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

/// An old build's executors may hold a GPU, so they go as soon as no driver is still on it.
void ExecutorPool::retire_images(const std::map<DriverId, Driver>& drivers) {
  for (auto entry = images_.begin(); entry != images_.end();) {
    Image& image = entry++->second;
    if (image.phase != Image::Phase::retired) {
      continue;
    }
    const auto has_it = [&](const Grant& grant) {
      return std::ranges::count(grant.images, &image) > 0;
    };
    bool granted = false;
    bool in_use = false;
    for (const auto& [id, driver] : drivers) {
      granted = granted || std::ranges::any_of(driver.grants, has_it);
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

void ExecutorPool::trim() {
  for (auto& [id, image] : images_) {
    while (image.idle.size() > 2 * std::size_t{settings_.capacity.cpus} &&
           now_ - image.idle.front()->head_since >= surplus_wait) {
      kill(*image.idle.front());
      image.idle.erase(image.idle.begin());
    }
  }
}

Executor* ExecutorPool::executor_for(Job& job, const FreeResources& spare) {
  Image& image = *job.image;
  const auto suits = [&](const Executor* executor) {
    // A rank's variables must be there when its modules are imported.
    return !job.reservation && (!job.call.fresh_process || executor->assigned == 0) &&
           executor->allotted.suits(job.call) && spare.has_gpus(executor->allotted);
  };
  if (const auto found = std::find_if(image.idle.rbegin(), image.idle.rend(), suits);
      found != image.idle.rend()) {
    return *found;
  }
  // Executors that are slow to exit must not pile up.
  const auto dying =
      std::ranges::count_if(executors_, [](const auto& entry) { return entry.second.dying; });
  if (dying > 2 * std::int64_t{settings_.capacity.cpus}) {
    return nullptr;
  }
  // An executor keeps its GPU's memory even while it is idle or dying.
  FreeResources unclaimed(settings_.capacity);
  for (const auto& [id, executor] : executors_) {
    unclaimed.take(executor.allotted, {});
  }
  FreeResources untouched = spare;
  untouched.limit_gpus_to(unclaimed);
  const std::optional<ExecutorResources> allotted = untouched.allot(job.call);
  if (!allotted) {
    vacate_gpus(*spare.allot(job.call));
    return nullptr;
  }
  // Each CPU may have one spare executor, for tasks with other needs.
  if (image.executors >= 2 * std::size_t{settings_.capacity.cpus} && !image.idle.empty()) {
    kill(*image.idle.front());
    image.idle.erase(image.idle.begin());
  }
  return now_ >= next_start_at_ && start_executor(image, *allotted, job.call.rank.get())
             ? image.idle.back()
             : nullptr;
}

void ExecutorPool::release(Executor& executor) {
  if (executor.dying) {
    return;
  }
  if (executor.is_single_use ||
      (settings_.max_calls > 0 && executor.assigned >= settings_.max_calls)) {
    kill(executor);
  } else {
    executor.image->idle.push_back(&executor);
  }
}

void ExecutorPool::kill(Executor& executor) {
  executor.dying = true;
  if (executor.ready && executor.jobs.empty()) {
    effects_.dismiss(executor.id);
  } else {
    effects_.kill(executor.id);
  }
}

void ExecutorPool::erase(Executor& executor) {
  std::erase(executor.image->idle, &executor);
  --executor.image->executors;
  executors_.erase(ExecutorId{executor.id});
}

void ExecutorPool::count_load_failure(Image& image) {
  ++image.load_failures;
  cannot_load_ = cannot_load_ || (image.broken() && image.phase == Image::Phase::current);
}

/// Adds an idle executor. If the host refuses another process, none is tried for a second, and idle
/// executors are stopped to make room.
bool ExecutorPool::start_executor(Image& image, const ExecutorResources& allotted,
                                  const wire::Rank* rank) {
  const ExecutorId id{++executors_started_};
  if (!effects_.start(id, image.id, allotted, rank)) {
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
  image.idle.push_back(&executors_.emplace(id, Executor{id, &image, allotted, now_}).first->second);
  image.idle.back()->is_single_use = rank != nullptr;
  return true;
}

void ExecutorPool::vacate_gpus(const ExecutorResources& allotted) {
  for (auto& [id, image] : images_) {
    std::erase_if(image.idle, [&](Executor* executor) {
      const std::vector<std::uint32_t>& theirs = executor->allotted.gpus;
      if (std::find_first_of(theirs.begin(), theirs.end(), allotted.gpus.begin(),
                             allotted.gpus.end()) != theirs.end()) {
        kill(*executor);
      }
      return executor->dying;
    });
  }
}

void ExecutorPool::kill_idle(Image& image, Duration idle_for) {
  std::erase_if(image.idle, [&](Executor* executor) {
    if (now_ - executor->head_since >= idle_for) {
      kill(*executor);
    }
    return executor->dying;
  });
}

}  // namespace callsign::worker::dispatch
