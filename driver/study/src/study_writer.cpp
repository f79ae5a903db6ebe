#include "study_writer.hpp"

#include "os/signals.hpp"
#include "wire/value_codec.hpp"

#include <callsign/files.hpp>

#include <fmt/core.h>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

/// Changes are batched for this long, or on a fast disk each trivial trial would get a commit.
constexpr std::chrono::milliseconds gathering_time{10};
/// The snapshot is a full copy of the database. It is remade once the log is this many times the
/// database's size, which keeps the bytes written proportional to the study's size.
constexpr std::uint64_t log_to_database_ratio = 4;
constexpr std::uint64_t least_long_log_bytes = mebibyte;
/// For users who query the snapshot directly, it is also remade as often as these limits allow.
constexpr std::uint64_t snapshot_bytes_per_second = 4 * kibibyte;
constexpr std::chrono::seconds least_snapshot_interval{10};
constexpr std::uint64_t most_unwritten = 16384;
constexpr std::size_t most_unwritten_results = 16;

}  // namespace

StudyWriter::StudyWriter(StudyDirectory directory,
                         const std::function<void(const std::string&)>& say)
    : directory_(std::move(directory)),
      lock_(directory_.path, "the study", say),
      writer_(ChangeLog::next_writer(directory_.path)) {
  if (lock_.follows_dead_writer()) {
    directory_.fence();
  }
  prepare_for_writing(database_.emplace(directory_.database(), directory_.name(), false),
                      directory_.name());
  absorb_log();
  thread_ = std::thread([this] { serve(); });
}

/// Moves the log's commits into the database, publishes that, and starts an empty log.
void StudyWriter::absorb_log() {
  Sqlite& database = *database_;
  ChangeLogReader log(directory_.path);
  const std::uint64_t before = read_serial(database);
  lock_.require_held();
  database.run("BEGIN");
  if (!log.replay(before, [&](const Changes& changes) { write_changes(database, changes); })) {
    throw BadFile(directory_.name() + " is damaged: its database is older than its log");
  }
  database.run("COMMIT");
  const std::uint64_t serial = read_serial(database);
  if (serial != before || lock_.follows_dead_writer() || !log.exists() ||
      !fs::exists(directory_.snapshot())) {
    lock_.require_held();
    directory_.publish_snapshot();
  }
  log_.emplace(directory_.path, writer_, serial);
  database_bytes_ = fs::file_size(directory_.database());
  snapshot_due_ =
      Clock::now() + std::max(least_snapshot_interval,
                              std::chrono::seconds(database_bytes_ / snapshot_bytes_per_second));
}

bool StudyWriter::is_log_long() const {
  return log_->appended_bytes() >=
         std::max(least_long_log_bytes, log_to_database_ratio * database_bytes_);
}

StudyWriter::~StudyWriter() {
  try {
    close();
  } catch (const BadFile&) {
    return;  // A caller that wants this error calls close itself.
  }
}

StudyContents StudyWriter::read() { return read_contents(*database_, directory_.name()); }

void StudyWriter::require_working() const {
  if (!problem_.empty()) {
    throw BadFile(problem_);
  }
}

std::uint64_t StudyWriter::add(const std::function<void(Batch&)>& fill) {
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

bool StudyWriter::has_stored(std::uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  require_working();
  return stored_ >= ticket;
}

void StudyWriter::flush() {
  std::unique_lock lock(mutex_);
  is_urgent_ = added_ > taken_;
  has_work_.notify_one();
  has_progressed_.wait(lock,
                       [this, wanted = added_] { return stored_ >= wanted || !problem_.empty(); });
  require_working();
}

void StudyWriter::close() {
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

void StudyWriter::write(Batch& batch) {
  lock_.require_held();
  for (const auto& [trial, result] : batch.results) {
    fs::create_directory(directory_.result(trial).parent_path());
    save(directory_.result(trial), result);
  }
  if (!batch.changes.empty()) {
    log_->append(batch.changes);
  }
  const CheckpointFiles checkpoints = directory_.checkpoints();
  for (const TrialCheckpoint& each : batch.checkpoints) {
    each.folder ? checkpoints.write(each.trial, *each.folder)
                : checkpoints.write(each.trial,
                                    files::Checkpoint::from_value(wire::decode_value(each.value)));
    each.stored();
  }
  for (const std::uint64_t trial : batch.unwanted_checkpoints) {
    checkpoints.remove(trial);
  }
}

void StudyWriter::serve() {
  os::block_signals_on_this_thread();
  ::pthread_setname_np(::pthread_self(), "callsign-study");
  std::unique_lock lock(mutex_);
  try {
    for (bool is_last = false; !is_last;) {
      has_work_.wait_until(
          lock, log_->appended_bytes() > 0 ? snapshot_due_ : Clock::now() + std::chrono::hours(1),
          [this] { return added_ > taken_ || is_closing_; });
      has_work_.wait_for(lock, gathering_time, [this] { return is_urgent_ || is_closing_; });
      Batch batch = std::exchange(batch_, {});
      const std::uint64_t ticket = taken_ = added_;
      is_urgent_ = false;
      is_last = is_closing_;
      lock.unlock();
      write(batch);
      batch = {};
      lock.lock();
      stored_ = ticket;
      has_progressed_.notify_all();
      if (log_->appended_bytes() > 0 &&
          (is_last || is_log_long() || Clock::now() >= snapshot_due_)) {
        lock.unlock();
        absorb_log();
        lock.lock();
      }
    }
    lock_.finish();
  } catch (const std::exception& error) {
    lock.lock();
    problem_ = fmt::format("{}\n  the trials that were stored are safe; {} can be resumed",
                           error.what(), directory_.name());
    has_progressed_.notify_all();
  }
}

}  // namespace callsign::driver
