#include "builds.hpp"

#include "os/signals.hpp"
#include "text/wording.hpp"

#include <algorithm>

namespace callsign::worker {

Builds::Builds(const Sources& sources, std::uint32_t cpus, Dispatcher& dispatcher,
               HealthCheck& health, Log& log, Ended ended)
    : sources_(sources),
      cpus_(cpus),
      dispatcher_(dispatcher),
      health_(health),
      log_(log),
      ended_(std::move(ended)) {}

void Builds::load(std::vector<Snapshot> snapshots) {
  deadline_ = Clock::now() + bounds::load_time;
  for (Snapshot& snapshot : snapshots) {
    for (const auto& [used_at, entry] : variants_in_use_) {
      if (Clock::now() - used_at < bounds::variant_history) {
        snapshot.setup.variants_in_use.push_back(entry);
      }
    }
    const ImageId image{++images_made_};
    snapshots_.emplace(image, std::move(snapshot));
    pending_[image];
    if (!dispatcher_.add_image(image)) {
      return fail("cannot start an executor; the worker's log says why");
    }
  }
}

void Builds::load_from_disk() {
  try {
    reading_ = std::async(std::launch::async, [this] {
      os::block_signals_on_this_thread();
      return take_snapshots(sources_, cpus_,
                            [this](const std::string& line) { log_.pass_on(line + "\n"); });
    });
  } catch (const std::system_error& error) {
    fail("cannot start a thread: " + error.code().message());
  }
}

bool Builds::still_reading() const {
  return reading() && reading_.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready;
}

bool Builds::awaits(ImageId image) const {
  const auto found = pending_.find(image);
  return found != pending_.end() && !found->second;
}

void Builds::image_loaded(ImageId image, const wire::Payload& loaded) {
  LoadedModules modules = LoadedModules::decode(loaded);
  ExecutorSetup& setup = snapshots_.at(image).setup;
  setup.catalog_digest = modules.catalog_digest();
  setup.kept = std::move(modules.kept);
  snapshots_.at(image).files.merge(modules.files);
  pending_.at(image) = std::move(modules.catalog);
  if (std::ranges::all_of(pending_, [](const auto& entry) { return entry.second.has_value(); })) {
    finish();
  }
}

void Builds::finish() {
  Catalog whole;
  Dispatcher::Build build;
  TakenNames taken;
  try {
    for (const auto& [image, catalog] : pending_) {
      build[image] = *catalog;
      for (const CatalogEntry& entry : *catalog) {
        taken.take(entry.signature.name, entry.module);
        whole.push_back(entry);
      }
    }
  } catch (const BadFile& error) {
    return fail(error.what());
  }
  health_.forget_build();
  for (const auto& [image, catalog] : std::exchange(pending_, {})) {
    const Snapshot& loaded = snapshots_.at(image);
    health_.add_to_build(loaded.setup, loaded.files, loaded.taken_at);
  }
  catalog_ = encode_catalog(whole);
  dispatcher_.serve(build);
  ended_("");
}

void Builds::fail(const std::string& problem) {
  for (const auto& [image, catalog] : std::exchange(pending_, {})) {
    dispatcher_.discard_image(image);
  }
  ended_(problem);
}

void Builds::note_variant_in_use(std::string entry) {
  const std::string_view variant = std::string_view(entry).substr(0, entry.rfind('\n') + 1);
  std::erase_if(variants_in_use_, [&](const auto& use) { return use.second.starts_with(variant); });
  variants_in_use_.emplace_front(Clock::now(), std::move(entry));
  variants_in_use_.resize(std::min(variants_in_use_.size(), bounds::max_named_variants));
}

void Builds::tick() {
  if (reading() && reading_.wait_for(Duration(0)) == std::future_status::ready) {
    try {
      load(reading_.get());
    } catch (const std::exception& error) {
      fail(error.what());
    }
  } else if (!pending_.empty() && Clock::now() > deadline_) {
    fail("the modules did not load within " + describe_duration(bounds::load_time));
  }
}

}  // namespace callsign::worker
