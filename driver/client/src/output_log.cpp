#include "output_log.hpp"

#include "bounds.hpp"
#include "directory/cluster_directory.hpp"
#include "os/file.hpp"
#include "os/signals.hpp"
#include "text/cell.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fcntl.h>
#include <fmt/core.h>

namespace callsign::driver {

OutputLog::OutputLog(Refused refused)
    : refused_(std::move(refused)),
      path_(callsign_home() / ".output" / (to_hex(random_bytes(4)) + ".log")) {}

void OutputLog::add(std::string mark, std::string lines) {
  const bool is_behind = unwritten_bytes_ > bounds::max_unlogged_output_bytes;
  const bool was_behind = std::exchange(is_behind_, is_behind);
  if (is_behind && was_behind) {
    return;
  }
  if (is_behind) {
    lines = dropped_output_line;
  }
  unwritten_bytes_ += mark.size() + lines.size();
  thread_->post([this, mark = std::move(mark), lines = std::move(lines)] {
    os::block_signals_on_this_thread();
    write(printable(mark_lines(mark, lines)));
    unwritten_bytes_ -= mark.size() + lines.size();
  });
}

void OutputLog::write(std::string text) {
  try {
    if (!file_ || file_bytes_ > bounds::max_output_log_bytes) {
      start_file();
    }
    os::write_all(file_.get(), text);
    file_bytes_ += text.size();
  } catch (const std::system_error& error) {
    refused_(std::exchange(has_failed_, true)
                 ? std::move(text)
                 : fmt::format("[cannot write {}: {}, so its lines follow]\n{}", path_.string(),
                               error.code().message(), text));
  }
}

void OutputLog::start_file() {
  os::make_private_directory(path_.parent_path());
  ::rename(path_.c_str(), (path_.string() + ".1").c_str());
  file_bytes_ = 0;
  file_ = os::Descriptor(os::checked(
      ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR), "open"));
  std::uintmax_t bytes = 0;
  for (const std::filesystem::path& file : os::entries_of(path_.parent_path())) {
    std::error_code gone;
    const std::uintmax_t size = std::filesystem::file_size(file, gone);
    bytes += gone ? 0 : size;
  }
  // Keep many logs as long as their total size is small.
  constexpr std::size_t most_small_logs = 1000;
  const bool is_full = bytes > bounds::max_output_logs * bounds::max_output_log_bytes;
  os::remove_oldest(path_.parent_path(), is_full ? bounds::max_output_logs : most_small_logs,
                    [](const std::filesystem::path& /*file*/) { return true; });
}

}  // namespace callsign::driver
