#include "study/store.hpp"

#include "os/signals.hpp"
#include "wire/value_codec.hpp"

#include <callsign/files.hpp>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

/// Where a commit costs little, a stream of trivial trials would otherwise make one each.
constexpr std::chrono::milliseconds gathering_time{10};
constexpr std::size_t small_bytes = 2 * mebibyte;
constexpr std::uint64_t most_unwritten = 16384;
constexpr std::size_t most_unwritten_results = 16;

void save_in_folder(const fs::path& file, const Value& value) {
  fs::create_directory(file.parent_path());
  save(file, value);
}

}  // namespace

Store::Store(StudyDirectory directory, const std::function<void(const std::string&)>& say)
    : directory_(std::move(directory)), lock_(directory_.path, say) {
  if (lock_.follows_dead_writer()) {
    directory_.fence();
  }
  prepare_for_writing(database_.emplace(directory_.database(), directory_.name(), false),
                      directory_.name());
  if (lock_.follows_dead_writer()) {
    directory_.publish_snapshot(false);
  }
  thread_ = std::thread([this] { serve(); });
}

Store::~Store() {
  try {
    close();
  } catch (const BadFile&) {
    return;  // Whoever wanted to know has called close.
  }
}

StudyContents Store::read() { return read_contents(*database_, directory_.name()); }

void Store::require_working() const {
  if (!problem_.empty()) {
    throw BadFile(problem_);
  }
}

std::uint64_t Store::add(const std::function<void(Batch&)>& fill) {
  std::unique_lock lock(mutex_);
  has_progressed_.wait(lock, [this] {
    return (added_ - taken_ < most_unwritten && batch_.results.size() < most_unwritten_results) ||
           !problem_.empty();
  });
  require_working();
  fill(batch_);
  is_urgent_ = is_urgent_ || !batch_.checkpoints.empty() || !batch_.results.empty();
  if (added_++ == taken_ || is_urgent_) {
    has_work_.notify_one();
  }
  return added_;
}

bool Store::has_stored(std::uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  require_working();
  return stored_ >= ticket;
}

void Store::flush() {
  std::unique_lock lock(mutex_);
  is_urgent_ = added_ > taken_;
  has_work_.notify_one();
  has_progressed_.wait(lock,
                       [this, wanted = added_] { return stored_ >= wanted || !problem_.empty(); });
  require_working();
}

void Store::close() {
  if (thread_.joinable()) {
    {
      const std::lock_guard lock(mutex_);
      is_closing_ = true;
    }
    has_work_.notify_one();
    thread_.join();
  }
  require_working();
}

void Store::write(Batch& batch) {
  lock_.require_held();
  for (const auto& [trial, result] : batch.results) {
    save_in_folder(directory_.result(trial), result);
  }
  if (!batch.changes.empty()) {
    commit(*database_, batch.changes);
  }
  for (const Checkpoint& checkpoint : batch.checkpoints) {
    save_in_folder(directory_.checkpoint(checkpoint.trial), wire::decode_value(checkpoint.value));
    checkpoint.stored();
  }
  for (const std::uint64_t trial : batch.unwanted_checkpoints) {
    fs::remove(directory_.checkpoint(trial));
  }
}

void Store::serve() {
  os::block_signals_on_this_thread();
  ::pthread_setname_np(::pthread_self(), "callsign-study");
  bool is_published = true;
  Time next_snapshot{};
  std::unique_lock lock(mutex_);
  try {
    for (bool is_last = false; !is_last;) {
      has_work_.wait_until(lock,
                           is_published ? Clock::now() + std::chrono::hours(1) : next_snapshot,
                           [this] { return added_ > taken_ || is_closing_; });
      has_work_.wait_for(lock, gathering_time, [this] { return is_urgent_ || is_closing_; });
      Batch batch = std::exchange(batch_, {});
      taken_ = added_;
      is_urgent_ = false;
      is_last = is_closing_;
      lock.unlock();
      write(batch);
      is_published = is_published && batch.changes.empty();
      if (const Time start = Clock::now(); is_last || (!is_published && start >= next_snapshot)) {
        directory_.publish_snapshot(is_last);
        // Readers of a small study see each commit. A large one gets a tenth of the time.
        const Duration cost = Clock::now() - start;
        next_snapshot =
            start + (fs::file_size(directory_.database()) < small_bytes ? 0 : 10) * cost;
        is_published = true;
      }
      batch = {};
      lock.lock();
      stored_ = taken_;
      has_progressed_.notify_all();
    }
    lock_.finish();
  } catch (const std::exception& error) {
    lock.lock();
    problem_ = error.what();
    has_progressed_.notify_all();
  }
}

}  // namespace callsign::driver
