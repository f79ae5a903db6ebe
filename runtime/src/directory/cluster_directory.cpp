#include "directory/cluster_directory.hpp"

#include "bounds.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "text/json.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign {
namespace {

namespace fs = std::filesystem;

constexpr int record_format = 1;
constexpr std::size_t max_file_bytes = 64 * kibibyte;

fs::path locate(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return fs::absolute(name).lexically_normal();
  }
  if (name.empty() || name == "." || name == "..") {
    throw BadOption(
        fmt::format("'{}' is not a cluster's name; for a directory, include a slash", name));
  }
  return fs::absolute(
             os::environment("CALLSIGN_HOME").value_or(os::home_directory() / ".callsign")) /
         name;
}

WorkerRecord read_record(const fs::path& path) {
  std::string problem;
  const std::optional<Value> value = parse_json(os::read_file(path, max_file_bytes), &problem);
  if (!value) {
    throw BadFile(problem);
  }
  WorkerRecord record = WorkerRecord::from_value(*value);
  if (record.id != path.stem()) {
    throw BadFile("its id is not its file's name");
  }
  return record;
}

}  // namespace

Value WorkerRecord::to_value() const {
  return Dict{{"format", record_format}, {"id", id},   {"address", address},
              {"key", key_fingerprint},  {"pid", pid}, {"process", process_identity}};
}

WorkerRecord WorkerRecord::from_value(const Value& value) {
  if (const int format = value.at("format").as<int>(); format != record_format) {
    throw BadFile(
        fmt::format("it has format {}, and this Callsign reads format {}", format, record_format));
  }
  const auto text = [&](const char* key) { return value.at(key).as<std::string>(); };
  return {text("id"), text("address"), text("key"), value.at("pid").as<pid_t>(), text("process")};
}

bool WorkerRecord::runs_here() const {
  return pid > 0 && !process_identity.empty() && os::process_identity(pid) == process_identity;
}

bool WorkerRecord::ran_here() const { return process_identity.starts_with(os::boot_identity()); }

ClusterDirectory::ClusterDirectory(const std::string& name) : name_(name), path_(locate(name)) {}

fs::path ClusterDirectory::log_path(const std::string& worker) const {
  return path_ / "logs" / (worker + ".log");
}

fs::path ClusterDirectory::record_path(const std::string& worker) const {
  return path_ / "workers" / (worker + ".json");
}

std::string ClusterDirectory::how_to_start() const {
  return fmt::format("start workers with `callsign up{} --module FILE --local N`",
                     name_ == "default" ? "" : " --cluster " + name_);
}

void ClusterDirectory::create() const {
  for (const fs::path& directory : {path_, path_ / "workers", path_ / "logs"}) {
    if (!os::make_private_directory(directory)) {
      throw BadFile(fmt::format("cannot make the directory {}: {}", directory.string(),
                                std::strerror(errno)));
    }
    os::require_private(directory);
  }
  if (!fs::exists(path_ / "key")) {
    os::create_file_once(path_ / "key", transport::ClusterKey::generate().text());
  }
}

transport::ClusterKey ClusterDirectory::key() const {
  std::error_code error;
  if (!fs::exists(path_, error) && !error) {
    throw Unreachable(
        fmt::format("there is no cluster '{}' in {}; {}", name_, path_.string(), how_to_start()));
  }
  os::require_private(path_);
  return read_key_file(path_ / "key");
}

std::vector<WorkerRecord> ClusterDirectory::records(std::vector<std::string>* problems) const {
  std::vector<WorkerRecord> records;
  std::error_code error;
  for (fs::directory_iterator entry(path_ / "workers", error), end; !error && entry != end;
       entry.increment(error)) {
    try {
      if (entry->path().extension() == ".json") {
        records.push_back(read_record(entry->path()));
      }
    } catch (const Error& problem) {
      if (problems != nullptr) {
        problems->push_back(
            fmt::format("{} is not a worker's record: {}", entry->path().string(), problem.what()));
      }
    }
  }
  std::sort(records.begin(), records.end(),
            [](const auto& a, const auto& b) { return a.id < b.id; });
  return records;
}

void ClusterDirectory::publish(const WorkerRecord& record) const {
  os::replace_file(record_path(record.id), to_json(record.to_value()) + "\n");
}

void ClusterDirectory::withdraw(const std::string& worker) const {
  std::error_code ignored;
  fs::remove(record_path(worker), ignored);
}

void ClusterDirectory::prune_logs() const {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> old;
  for (const fs::directory_entry& log : fs::directory_iterator(path_ / "logs", ignored)) {
    const std::string name = log.path().filename();
    if (!fs::exists(record_path(name.substr(0, name.find('.'))), ignored)) {
      old.emplace_back(log.last_write_time(ignored), log.path());
    }
  }
  std::sort(old.rbegin(), old.rend());
  for (std::size_t at = bounds::max_old_logs; at < old.size(); ++at) {
    fs::remove(old[at].second, ignored);
  }
}

transport::ClusterKey read_key_file(const fs::path& path) {
  try {
    const std::string text = os::read_file(path, max_file_bytes);
    if ((fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) !=
        fs::perms::none) {
      throw BadFile(
          fmt::format("other users have access to {}; close it with chmod 600", path.string()));
    }
    return transport::ClusterKey::parse(text, path.string());
  } catch (const BadFile& error) {
    throw Unauthorized(fmt::format("no usable key: {}", error.what()));
  }
}

}  // namespace callsign
