#include "directory/directory_lock.hpp"

#include "bounds.hpp"
#include "os/draft_file.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/interruptible.hpp"
#include "os/process_table.hpp"
#include "os/signals.hpp"
#include "text/digest.hpp"
#include "text/json.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

namespace callsign {
namespace {

namespace fs = std::filesystem;
using Writer = DirectoryLock::Writer;

constexpr std::string_view lock_prefix = "lock.";

fs::path lock_file(const fs::path& directory, std::uint64_t generation) {
  return directory / fmt::format("{}{}", lock_prefix, generation);
}

/// Returns the numbers of the lock files. The set always includes 0, which means no lock.
std::set<std::uint64_t> generations_in(const fs::path& directory) {
  std::set<std::uint64_t> generations{0};
  for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
    const std::string name = entry.path().filename();
    const std::uint64_t number = name.starts_with(lock_prefix)
                                     ? std::strtoull(name.c_str() + lock_prefix.size(), nullptr, 10)
                                     : 0;
    generations.insert(entry.path() == lock_file(directory, number) ? number : 0);
  }
  return generations;
}

/// Identifies this boot and PID namespace, within which process ids are comparable.
std::string process_scope() {
  std::error_code ignored;
  return os::boot_identity() + fs::read_symlink("/proc/self/ns/pid", ignored).string();
}

std::uint64_t inode_of(const fs::path& directory) {
  struct stat status {};
  ::stat(directory.c_str(), &status);
  return status.st_ino;
}

struct Holder {
  std::uint64_t generation;
  std::string text{};
  /// Empty if the state can be learned only by watching for heartbeats.
  std::optional<Writer> writer{};
  std::string name = "another process";
  std::string token{};
};

Holder read_holder(const fs::path& directory) {
  Holder holder{*generations_in(directory).rbegin()};
  if (holder.generation == 0) {
    holder.writer = Writer::dead;
    return holder;
  }
  try {
    holder.text = os::read_file(lock_file(directory, holder.generation), 64 * kibibyte);
    const Value fields = parse_json(holder.text).value_or(Value());
    const int pid = fields.at("pid").as<int>();
    holder.name = fmt::format("process {} on {}", pid, fields.at("host").as<std::string>());
    holder.token = fields.at("token").as<std::string>();
    if (fields.at("state") != Value("held")) {
      holder.writer = fields.at("state") == Value("finished") ? Writer::finished : Writer::dead;
    } else if (fields.at("scope") == Value(process_scope())) {
      // Check the inode too, since copying a directory copies its lock file.
      const bool holds_this = fields.at("process") == Value(os::process_identity(pid)) &&
                              fields.at("inode") == Value(inode_of(directory));
      holder.writer = holds_this ? Writer::alive : Writer::dead;
    }
  } catch (const Error&) {
    holder.writer.reset();
  }
  return holder;
}

Writer watch(const fs::path& directory, const Holder& holder,
             const std::function<void(const std::string&)>& say) {
  const Time start = Clock::now();
  for (bool has_said = false; Clock::now() - start < bounds::lock_life;) {
    std::this_thread::sleep_for(2 * bounds::tick);
    Interruptible::check();
    const Holder now = read_holder(directory);
    if (now.generation != holder.generation ||
        (now.text != holder.text && !now.text.empty() && !holder.text.empty())) {
      return now.writer.value_or(Writer::alive);
    }
    if (Clock::now() - start > std::chrono::seconds(2) && !std::exchange(has_said, true)) {
      say(fmt::format("{} has left its lock on {}; it counts as dead after {} of silence",
                      holder.name, directory.string(), describe_duration(bounds::lock_life)));
    }
  }
  return Writer::dead;
}

}  // namespace

DirectoryLock::DirectoryLock(fs::path directory, const char* subject,
                             const std::function<void(const std::string&)>& say)
    : directory_(std::move(directory)), subject_(subject), token_(to_hex(random_bytes(8))) {
  const Holder before = read_holder(directory_);
  const Writer writer = before.writer ? *before.writer : watch(directory_, before, say);
  generation_ = before.generation + 1;
  follows_dead_writer_ = writer == Writer::dead;
  if (writer != Writer::alive) {
    write("held", true);
  }
  if (const Holder now = read_holder(directory_); now.token != token_) {
    throw BadFile(fmt::format("{} {} is being written by {}; stop that, or give another directory",
                              subject_, directory_.string(), now.name));
  }
  for (const std::uint64_t generation : generations_in(directory_)) {
    if (std::error_code ignored; generation < generation_) {
      fs::remove(lock_file(directory_, generation), ignored);
    }
  }
  heart_ = std::thread([this] {
    os::block_signals_on_this_thread();
    std::unique_lock lock(mutex_);
    for (bool is_last = false; !is_last;) {
      is_last = ending_.wait_for(lock, std::chrono::seconds(1), [this] { return is_ending_; });
      try {
        require_held();
        write(!is_last ? "held" : (has_finished_ ? "finished" : "abandoned"), false);
      } catch (const std::exception&) {
        continue;  // The next commit hits the same error, and reports it.
      }
    }
  });
}

DirectoryLock::~DirectoryLock() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  ending_.notify_one();
  heart_.join();
}

void DirectoryLock::write(const char* state, bool is_first) {
  os::DraftFile file(lock_file(directory_, generation_), os::DraftFile::Access::inherited);
  file.write(to_json(Dict{{"version", 1},
                          {"state", state},
                          {"host", mend_utf8(os::host_name())},
                          {"pid", ::getpid()},
                          {"scope", process_scope()},
                          {"process", os::process_identity(::getpid())},
                          {"inode", inode_of(directory_)},
                          {"token", token_},
                          {"beat", ++beats_}}) +
             "\n");
  is_first ? file.publish_unless_present() : file.replace(false);
}

void DirectoryLock::require_held() const {
  if (*generations_in(directory_).rbegin() != generation_) {
    throw BadFile(fmt::format("{} {} has been taken over by {}, which found this process silent",
                              subject_, directory_.string(), read_holder(directory_).name));
  }
}

Writer DirectoryLock::writer_of(const fs::path& directory) {
  const Holder holder = read_holder(directory);
  std::error_code replaced;
  const auto written = fs::last_write_time(lock_file(directory, holder.generation), replaced);
  const bool is_old = !replaced && fs::file_time_type::clock::now() - written > bounds::lock_life;
  return holder.writer.value_or(is_old ? Writer::dead : Writer::alive);
}

}  // namespace callsign
