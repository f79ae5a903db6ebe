#include "directory/cluster_directory.hpp"

#include "bounds.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process_table.hpp"
#include "text/encoding.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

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
  return callsign_home() / name;
}

/// Detects a Kubernetes Secret: a read-only tmpfs for one pod, whose modes the user can't choose.
bool is_mounted_secret(const fs::path& path) {
  struct statfs system {};
  return ::statfs(path.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC &&
         (system.f_flags & ST_RDONLY) != 0 && os::environment("KUBERNETES_SERVICE_HOST");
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

fs::path callsign_home() {
  return fs::absolute(
      os::environment("CALLSIGN_HOME").value_or(os::home_directory() / ".callsign"));
}

Value WorkerRecord::to_value() const {
  Dict fields{{"format", record_format}, {"id", id},   {"address", address},
              {"key", key_fingerprint},  {"pid", pid}, {"process", process_identity}};
  if (!alternatives.empty()) {
    fields.set("alternatives", callsign::to_value(alternatives));
  }
  if (!job.empty()) {
    fields.set("job", job);
  }
  if (!ssh.empty()) {
    fields.set("ssh", callsign::to_value(ssh));
    fields.set("tunnel", tunnel);
    fields.set("synced", synced);
  }
  return fields;
}

WorkerRecord WorkerRecord::from_value(const Value& value) {
  if (const int format = value.at("format").as<int>(); format != record_format) {
    throw BadFile(
        fmt::format("it has format {}, and this Callsign reads format {}", format, record_format));
  }
  const auto text = [&](const char* key) { return value.at(key).as<std::string>(); };
  WorkerRecord record{text("id"), text("address"), text("key"), value.at("pid").as<pid_t>(),
                      text("process")};
  const auto read_if_given = [&]<class T>(const char* key, T& field) {
    if (const Value* given = value.get_if<Dict>()->find(key)) {
      field = given->as<T>();
    }
  };
  read_if_given("alternatives", record.alternatives);
  read_if_given("job", record.job);
  read_if_given("ssh", record.ssh);
  if (!record.ssh.empty()) {
    read_if_given("tunnel", record.tunnel);
    read_if_given("synced", record.synced);
  }
  return record;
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
  return fmt::format(
      "start workers with `callsign up{} --module FILE --local N`, or with --ssh or --slurm",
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
  if (!is_mounted_secret(path_)) {
    os::require_private(path_);
  }
  return read_key_file(path_ / "key");
}

std::optional<transport::Address> ClusterDirectory::service() const {
  if (std::error_code ignored; !fs::exists(path_ / "service", ignored)) {
    return std::nullopt;
  }
  const transport::Address address =
      transport::Address::parse(trim(read_text_file(path_ / "service", kibibyte)));
  if (address.port == 0) {
    throw BadFile(fmt::format("{} must hold NAME:PORT", (path_ / "service").string()));
  }
  return address;
}

std::vector<WorkerRecord> ClusterDirectory::records(std::vector<std::string>* problems) const {
  std::vector<WorkerRecord> records;
  for (const fs::path& entry : os::entries_of(path_ / "workers")) {
    try {
      if (entry.extension() == ".json") {
        records.push_back(read_record(entry));
      }
    } catch (const Error& problem) {
      if (problems != nullptr) {
        problems->push_back(
            fmt::format("{} is not a worker's record: {}", entry.string(), problem.what()));
      }
    }
  }
  std::ranges::sort(records, [](const auto& a, const auto& b) { return a.id < b.id; });
  return records;
}

void ClusterDirectory::publish(const WorkerRecord& record) const {
  os::replace_file(record_path(record.id), to_json(record.to_value()) + "\n");
}

void ClusterDirectory::withdraw(const std::string& worker) const {
  std::error_code ignored;
  fs::remove(record_path(worker), ignored);
}

void ClusterDirectory::refresh(const WorkerRecord& record) const {
  try {
    if (!freshen(record_path(record.id))) {
      publish(record);
    }
  } catch (const std::system_error&) {
    return;  // The directory is gone or full. Drivers that are connected need no record.
  }
}

void ClusterDirectory::expire(const WorkerRecord& record) const {
  std::error_code error;
  const fs::file_time_type changed = fs::last_write_time(record_path(record.id), error);
  if (!error && fs::file_time_type::clock::now() - changed >=
                    (record.ssh.empty() ? bounds::record_life : bounds::unrefreshed_record_life)) {
    withdraw(record.id);
  }
}

void ClusterDirectory::prune_logs(std::chrono::seconds age) const {
  os::remove_oldest(path_ / "logs", bounds::max_old_logs, [&](const fs::path& log) {
    const std::string name = log.filename();
    std::error_code ignored;
    return !fs::exists(record_path(name.substr(0, name.find('.'))), ignored) && !is_fresh(log, age);
  });
}

bool is_fresh(const fs::path& path, std::chrono::seconds life) {
  std::error_code error;
  const fs::file_time_type changed = fs::last_write_time(path, error);
  return !error && fs::file_time_type::clock::now() - changed < life;
}

bool freshen(const fs::path& path) { return ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0; }

transport::ClusterKey read_key_file(const fs::path& path) {
  try {
    const std::string text = os::read_file(path, max_file_bytes);
    std::error_code stale;
    const fs::file_status status = fs::status(path, stale);
    if (!stale &&
        (status.permissions() & (fs::perms::group_all | fs::perms::others_all)) !=
            fs::perms::none &&
        !is_mounted_secret(path)) {
      throw BadFile(
          fmt::format("other users have access to {}; close it with chmod 600", path.string()));
    }
    return transport::ClusterKey::parse(text, path.string());
  } catch (const BadFile& error) {
    throw Unauthorized(fmt::format("no usable key: {}", error.what()));
  }
}

}  // namespace callsign
