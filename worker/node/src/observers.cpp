#include "observers.hpp"

#include "jit/disk_cache.hpp"
#include "jit/framework_caches.hpp"
#include "os/background.hpp"
#include "text/utf8.hpp"
#include "wire/value_codec.hpp"

namespace callsign::worker {
namespace {

Value measure_cache() {
  try {
    const CacheSettings settings = cache_from_environment();
    std::uint64_t bytes = DiskCache(settings).bytes();
    for (const FrameworkCache& cache : FrameworkCache::find(settings.directory)) {
      bytes += cache.bytes;
    }
    return bytes;
  } catch (const std::exception&) {
    return {};  // `callsign doctor` says what is wrong with it.
  }
}

}  // namespace

bool Observers::left(DriverId session) {
  backlogs_.erase(session);
  return sessions_.erase(session) > 0;
}

void Observers::keep_backlog(DriverId driver, wire::Payload backlog) {
  if (backlog.is_large()) {
    throw BadMessage("a driver's backlog is described in more than 64 KiB");
  }
  backlogs_[driver] = {Clock::now(), std::move(backlog)};
}

wire::Answer Observers::answer(const wire::Question& question, const Dispatcher& dispatcher) {
  if (!question.log_from) {
    return {question.number, wire::encode_value(status(dispatcher))};
  }
  const Log::Part part = log_.read_from(*question.log_from);
  return {question.number,
          wire::encode_value(
              Dict{{"text", mend_utf8(part.text)}, {"start", part.start}, {"end", part.end}})};
}

Dict Observers::status(const Dispatcher& dispatcher) {
  const Time now = Clock::now();
  List backlogs;
  for (const auto& [driver, backlog] : backlogs_) {
    if (now - backlog.first < bounds::backlog_life) {
      const os::Buffer value = backlog.second.contiguous();
      backlogs.emplace_back(Bytes(value.bytes().begin(), value.bytes().end()));
    }
  }
  Dict status = dispatcher.survey();
  status.set("store_limit_bytes", store_bytes_);
  status.set("cache_bytes", cache_bytes());
  status.set("uptime_seconds", std::chrono::duration<double>(now - started_at_).count());
  status.set("backlogs", std::move(backlogs));
  return status;
}

Value Observers::cache_bytes() {
  const auto take_within = [this](Duration patience) {
    if (measuring_.valid() && measuring_.wait_for(patience) == std::future_status::ready) {
      cache_bytes_ = measuring_.get();
    }
  };
  take_within({});
  if (!measuring_.valid() && Clock::now() - measured_at_ >= std::chrono::seconds(10)) {
    measured_at_ = Clock::now();
    try {
      measuring_ = os::run_detached(measure_cache);
    } catch (const std::system_error&) {
      return cache_bytes_;
    }
    take_within(bounds::tick);
  }
  return cache_bytes_;
}

}  // namespace callsign::worker
