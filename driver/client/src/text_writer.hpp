#pragma once

#include "callback_thread.hpp"

#include <atomic>
#include <string>

namespace callsign::driver {

/// Writes on a thread of its own, so that a slow file or terminal can't stop heartbeats.
class TextWriter {
 public:
  using Failed = std::function<void(const std::string& problem)>;

  /// The caller owns the descriptor. If `failed` is set, the first error calls it and ends writing.
  explicit TextWriter(int descriptor, Failed failed = nullptr)
      : descriptor_(descriptor), failed_(std::move(failed)) {}
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;
  ~TextWriter() { finish(); }

  void write(std::string text);
  std::size_t unwritten_bytes() const { return unwritten_bytes_; }
  /// Waits until all is written.
  void finish() { thread_->stop(); }

 private:
  int descriptor_;
  Failed failed_;
  bool has_failed_ = false;
  std::atomic<std::size_t> unwritten_bytes_ = 0;
  std::shared_ptr<CallbackThread> thread_ = std::make_shared<CallbackThread>();
};

}  // namespace callsign::driver
