#include "node/log.hpp"

#include "bounds.hpp"
#include "os/descriptor.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

namespace callsign::worker {

void Log::redirect(const std::filesystem::path& path) {
  const os::Descriptor file(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) {
    os::throw_errno("write " + path.string());
  }
  ::dup2(file.get(), STDOUT_FILENO);
  ::dup2(file.get(), STDERR_FILENO);
  path_ = path;
  written_ = 0;
}

void Log::note(const std::string& line) {
  if (!quiet_) {
    pass_on(fmt::format("{:%F %T} {}\n", fmt::localtime(std::time(nullptr)), line));
  }
}

void Log::pass_on(std::string_view text) {
  try {
    if (!path_.empty() && written_ + text.size() > bounds::max_log_bytes) {
      ::rename(path_.c_str(), (path_.string() + ".1").c_str());
      redirect(path_);
    }
    written_ += text.size();
    os::write_all(STDERR_FILENO, text);
  } catch (const std::system_error&) {
    return;  // A full disk or a closed terminal is no reason to stop serving.
  }
}

}  // namespace callsign::worker
