#pragma once

#include "callback_thread.hpp"
#include "os/descriptor.hpp"

#include <filesystem>
#include <string>

namespace callsign::driver {

/// A log file for task output that the driver doesn't show. It is created on the first line and
/// written on a thread. When it is full, it is renamed to PATH.1.
class OutputLog {
 public:
  /// Called on the log's thread with text that couldn't be written. The first call also says why.
  using Refused = std::function<void(std::string text)>;

  explicit OutputLog(Refused refused);
  OutputLog(const OutputLog&) = delete;
  OutputLog& operator=(const OutputLog&) = delete;
  ~OutputLog() { finish(); }

  const std::filesystem::path& path() const { return path_; }
  void add(std::string mark, std::string lines);
  /// Waits until all is written.
  void finish() { thread_->stop(); }

 private:
  void write(std::string text);
  void start_file();

  Refused refused_;
  std::filesystem::path path_;
  std::atomic<std::size_t> unwritten_bytes_ = 0;
  bool is_behind_ = false;

  // Only the thread uses these.
  os::Descriptor file_;
  std::size_t file_bytes_ = 0;
  bool has_failed_ = false;

  std::shared_ptr<CallbackThread> thread_ = std::make_shared<CallbackThread>();
};

}  // namespace callsign::driver
