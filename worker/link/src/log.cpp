#include "link/log.hpp"

#include "bounds.hpp"
#include "os/descriptor.hpp"
#include "os/signals.hpp"
#include "text/wording.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace callsign::worker {
namespace {

void open_as_output(const std::filesystem::path& path) {
  const os::Descriptor file(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) {
    os::throw_errno("write " + path.string());
  }
  ::dup2(file.get(), STDOUT_FILENO);
  ::dup2(file.get(), STDERR_FILENO);
}

}  // namespace

class Log::Writer {
 public:
  void add(std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (waiting_.size() + text.size() > bounds::max_unwritten_log_bytes) {
      waiting_ = std::string("\n") + dropped_output_line;
    }
    waiting_ += text;
    changed_.notify_all();
    kept_ += text;
    // Trim only at twice the limit, so that each byte is moved only once.
    if (kept_.size() > 2 * bounds::kept_log_bytes) {
      const std::size_t old = kept_.size() - bounds::kept_log_bytes;
      const std::size_t cut = std::min(kept_.find('\n', old), kept_.size() - 1) + 1;
      kept_.erase(0, cut);
      kept_from_ += cut;
    }
  }

  Part read_from(std::uint64_t position) {
    const std::lock_guard lock(mutex_);
    const std::uint64_t end = kept_from_ + kept_.size();
    const std::uint64_t start = std::clamp(position, kept_from_, end);
    return {kept_.substr(start - kept_from_), start, end};
  }

  /// Waits up to a second for pending text to be written.
  std::unique_lock<std::mutex> flush() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(1),
                      [this] { return waiting_.empty() && !writing_; });
    return lock;
  }

  void redirect(const std::filesystem::path& path) {
    flush().unlock();
    open_as_output(path);
    const std::lock_guard lock(mutex_);
    path_ = path;
  }

  void stop() {
    const auto lock = flush();
    stopped_ = true;
    changed_.notify_all();
  }

  void run() {
    std::unique_lock lock(mutex_);
    while (!stopped_) {
      const std::string text = std::exchange(waiting_, {});
      const std::filesystem::path path = path_;
      writing_ = true;
      lock.unlock();
      write(text, path);
      lock.lock();
      writing_ = false;
      changed_.notify_all();
      changed_.wait(lock, [this] { return stopped_ || !waiting_.empty(); });
    }
  }

 private:
  void write(std::string_view text, const std::filesystem::path& path) {
    try {
      if (!path.empty() && (written_ += text.size()) > bounds::max_log_bytes) {
        ::rename(path.c_str(), (path.string() + ".1").c_str());
        open_as_output(path);
        written_ = text.size();
      }
      os::write_all(STDERR_FILENO, text);
    } catch (const std::system_error&) {
      return;  // A full disk or a closed terminal is no reason to stop serving.
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string waiting_;
  /// The end of the log, for `callsign logs`, and its offset in the whole log.
  std::string kept_;
  std::uint64_t kept_from_ = 0;
  std::filesystem::path path_;
  bool writing_ = false;
  bool stopped_ = false;
  std::size_t written_ = 0;
};

Log::Log(bool quiet) : quiet_(quiet), writer_(std::make_shared<Writer>()) {
  std::thread([writer = writer_] {
    os::block_signals_on_this_thread();
    writer->run();
  }).detach();
}

Log::~Log() { writer_->stop(); }

void Log::redirect(const std::filesystem::path& path) { writer_->redirect(path); }

void Log::note(const std::string& line) {
  if (!quiet_) {
    pass_on(fmt::format("{} {}\n", describe_time(std::time(nullptr)), line));
  }
}

void Log::note_output(const std::string& task, std::string_view lines) {
  if (!quiet_) {
    pass_on(mark_lines(fmt::format("{} [{}] ", describe_time(std::time(nullptr)), task), lines));
  }
}

void Log::pass_on(std::string_view text) { writer_->add(text); }

Log::Part Log::read_from(std::uint64_t position) const { return writer_->read_from(position); }

}  // namespace callsign::worker
