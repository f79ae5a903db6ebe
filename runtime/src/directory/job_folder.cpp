#include "directory/job_folder.hpp"

#include "bounds.hpp"
#include "directory/directory_lock.hpp"
#include "os/draft_file.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/memory.hpp"
#include "text/digest.hpp"
#include "text/json.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <callsign/convert.hpp>
#include <callsign/files.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

namespace callsign {
namespace {

namespace fs = std::filesystem;

constexpr int job_format = 1;

Dict read_fields(const fs::path& path) {
  const std::optional<Value> fields = parse_json(os::read_file(path, mebibyte));
  if (!fields || fields->kind() != Value::Kind::dict) {
    throw BadFile(path.string() + " is damaged");
  }
  return fields->as<Dict>();
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::uint64_t first_kept_byte(int log) {
  return std::max(os::file_size(log), bounds::max_output_log_bytes) - bounds::max_output_log_bytes;
}

}  // namespace

void JobFolder::create(Dict description, const Value& request) const {
  description.set("format", job_format);
  description.set("submitted_at", seconds_since_1970());
  save(path_ / "request.safetensors", request);
  os::replace_file(path_ / "job.json", to_json(description) + "\n");
}

Dict JobFolder::description() const {
  Dict fields = read_fields(path_ / "job.json");
  if (const Value* format = fields.find("format");
      format == nullptr || *format != Value(job_format)) {
    throw BadFile(fmt::format("the job in {} is of a newer release of Callsign", path_.string()));
  }
  return fields;
}

Value JobFolder::request() const { return load(path_ / "request.safetensors"); }

JobFolder::Progress JobFolder::progress() const {
  if (!fs::exists(path_ / "progress.json")) {
    return {};
  }
  const Dict fields = read_fields(path_ / "progress.json");
  return {fields.at("attempts").as<int>(),     fields.at("losses").as<int>(),
          fields.at("host").as<std::string>(), fields.at("study").as<std::string>(),
          fields.at("is_leaving").as<bool>(),  fields.at("may_repeat").as<bool>()};
}

void JobFolder::set_progress(const Progress& progress) const {
  const Dict fields{{"attempts", progress.attempts},     {"losses", progress.losses},
                    {"host", mend_utf8(progress.host)},  {"study", mend_utf8(progress.study)},
                    {"is_leaving", progress.is_leaving}, {"may_repeat", progress.may_repeat}};
  os::replace_file(path_ / "progress.json", to_json(fields) + "\n");
}

bool JobFolder::has_driver() const {
  return DirectoryLock::writer_of(path_) == DirectoryLock::Writer::alive;
}

void JobFolder::set_slurm_job(const std::string& id, const fs::path& log) const {
  fs::create_symlink(log, log_path());
  os::replace_file(path_ / "slurm-job", id);
}

bool JobFolder::has_ended() const { return fs::exists(path_ / "end.json"); }

bool JobFolder::succeed(const Value& result) const { return end({{"state", "done"}}, result); }

bool JobFolder::fail(ErrorKind kind, const std::string& message,
                     const std::string& exception) const {
  const std::span<const std::byte> bytes = os::as_bytes(exception);
  return end({{"state", kind == ErrorKind::cancelled ? "cancelled" : "failed"},
              {"error_kind", static_cast<int>(kind)},
              {"error", mend_utf8(abridge(message, 4 * bounds::max_error_bytes))}},
             Bytes(bytes.begin(), bytes.end()));
}

bool JobFolder::end(Dict ending, const Value& outcome) const {
  if (has_ended()) {
    return false;
  }
  const std::string name = fmt::format("outcome-{}.safetensors", to_hex(random_bytes(4)));
  save(path_ / name, outcome);
  ending.set("outcome", name);
  ending.set("ended_at", seconds_since_1970());
  os::create_file_once(path_ / "end.json", to_json(ending) + "\n");
  const bool is_first = read_fields(path_ / "end.json").at("outcome") == Value(name);
  std::error_code ignored;
  fs::remove(path_ / (is_first ? "request.safetensors" : name), ignored);
  if (is_first && ending.at("state") == Value("done")) {
    fs::remove(checkpoint_path(), ignored);
  }
  return is_first;
}

Dict JobFolder::status() const {
  // In this order, a driver that has just ended the job doesn't leave it looking unattended.
  const bool is_driven = has_driver();
  const Dict ending = has_ended() ? read_fields(path_ / "end.json") : Dict();
  const Progress now = progress();
  const fs::path slurm_job = path_ / "slurm-job";
  Dict status = description();
  for (const auto& [key, value] :
       Dict{{"state", is_driven ? "running" : "waiting"},
            {"has_driver", is_driven},
            {"attempts", now.attempts},
            {"host", now.host},
            {"study", now.study},
            {"slurm_job", fs::exists(slurm_job) ? os::read_file(slurm_job, kibibyte) : ""},
            {"kept_on", mend_utf8(os::host_name())},
            {"kept_in", mend_utf8(path_.string())},
            {"error", ""},
            {"ended_at", Value()}}) {
    status.set(key, value);
  }
  for (const auto& [key, value] : ending) {
    status.set(key, value);
  }
  return status;
}

Value JobFolder::outcome() const {
  const fs::path name = read_fields(path_ / "end.json").at("outcome").as<std::string>();
  return load(path_ / name.filename());
}

Dict JobFolder::read_log(std::uint64_t from) const {
  Bytes text;
  if (fs::exists(log_path())) {
    const os::Descriptor log = os::open_for_reading(log_path());
    from = std::max(from, first_kept_byte(log.get()));
    text.resize(mebibyte);
    text.resize(static_cast<std::size_t>(os::checked(
        ::pread(log.get(), text.data(), text.size(), static_cast<off_t>(from)), "read the log")));
  }
  return {{"end", from + text.size()}, {"text", std::move(text)}};
}

void JobFolder::trim_log() const {
  // A link leads to Slurm's file, which is the user's.
  const os::Descriptor log(::open(log_path().c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW));
  if (const std::uint64_t first = log ? first_kept_byte(log.get()) : 0; first > 0) {
    ::fallocate(log.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                static_cast<off_t>(first));
  }
}

}  // namespace callsign
