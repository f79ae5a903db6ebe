#pragma once

#include <callsign/error.hpp>
#include <callsign/value.hpp>

#include <filesystem>

namespace callsign {

/// The files of one detached job. Any process on any host may use them. Only the job's driver,
/// which holds the folder's DirectoryLock, writes its progress, checkpoint and log. docs/formats.md
/// has the layout. The methods throw BadFile or std::system_error.
class JobFolder {
 public:
  struct Progress {
    int attempts = 0;
    /// The attempts that have cost a retry.
    int losses = 0;
    std::string host{};
    /// For a sweep that has passed its checks.
    std::string study{};
    /// The driver was told to stop, so its end is not a loss.
    bool is_leaving = false;
    /// False once the job has started a task that may not run twice.
    bool may_repeat = true;
  };

  explicit JobFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path checkpoint_path() const { return path_ / "checkpoint.safetensors"; }
  std::filesystem::path log_path() const { return path_ / "log"; }
  /// Jobs of one name share it, so that a sweep resumes.
  std::filesystem::path study_path() const { return path_.parent_path() / "study"; }

  /// `description` has the job's id, name and function.
  void create(Dict description, const Value& request) const;
  Dict description() const;
  Value request() const;

  Progress progress() const;
  void set_progress(const Progress& progress) const;
  bool has_driver() const;
  /// For a job whose driver is a Slurm job, and writes its log to this file.
  void set_slurm_job(const std::string& id, const std::filesystem::path& log) const;

  bool has_ended() const;
  /// The first ending stands. These return false if there was an earlier one.
  bool succeed(const Value& result) const;
  /// `exception` is as in wire::Failure.
  bool fail(ErrorKind kind, const std::string& message, const std::string& exception = "") const;

  /// All that is known of the job, but for its result. docs/protocol.md gives the keys.
  Dict status() const;
  /// For a job that has ended: its result, or else its exception as bytes.
  Value outcome() const;
  /// Returns `text` from the offset `from`, and the offset of its `end`.
  Dict read_log(std::uint64_t from) const;
  /// Frees the disk space of the log's lines that are no longer kept.
  void trim_log() const;

 private:
  bool end(Dict ending, const Value& outcome) const;

  std::filesystem::path path_;
};

}  // namespace callsign
