#include "directory/job_store.hpp"

#include "bounds.hpp"
#include "directory/cluster_directory.hpp"
#include "os/file.hpp"
#include "text/cell.hpp"
#include "text/digest.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <callsign/convert.hpp>

#include <fmt/core.h>

#include <map>

namespace callsign {
namespace {

namespace fs = std::filesystem;

/// After this long, what a submission has left unfinished is abandoned.
constexpr std::chrono::hours submission_life{1};

bool is_job_name(std::string_view name) {
  const auto is_plain = [](char letter) {
    return letter > 0 &&
           (std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.');
  };
  return !name.empty() && name.size() <= bounds::max_job_name_bytes && name[0] != '.' &&
         name[0] != '-' && std::ranges::all_of(name, is_plain);
}

std::map<std::uint64_t, fs::path> numbered_in(const fs::path& of_name) {
  std::map<std::uint64_t, fs::path> jobs;
  for (const fs::path& entry : os::entries_of(of_name)) {
    if (std::uint64_t number = 0; read_number(entry.filename().native(), number)) {
      jobs.emplace(number, entry);
    }
  }
  return jobs;
}

}  // namespace

void check_job_name(const std::string& name) {
  if (!is_job_name(name)) {
    throw BadOption(fmt::format(
        "'{}' can't be a job's name: use up to {} letters, digits, '_', '-' and '.', and start "
        "with neither of the last two",
        printable(abridge(name, 200)), bounds::max_job_name_bytes));
  }
}

std::string live_job_message(const std::string& name) {
  return fmt::format("the job {} has not ended; choose another name, or wait for it or cancel it",
                     name);
}

JobFolder JobStore::add(const Dict& description, const Value& request) const {
  const auto name = description.at("name").as<std::string>();
  check_job_name(name);
  const fs::path of_name = folder_ / name;
  const auto earlier = numbered_in(of_name);
  if (!earlier.empty()) {
    JobFolder newest(earlier.rbegin()->second);
    if (newest.description().at("id") == description.at("id")) {
      return newest;
    }
    if (!newest.has_ended()) {
      throw BadOption(live_job_message(name));
    }
  } else if (os::entries_of(folder_).size() > bounds::max_kept_jobs) {
    throw LimitExceeded(
        fmt::format("the cluster keeps {} jobs; remove some with `callsign jobs NAME --remove`",
                    bounds::max_kept_jobs));
  }
  const std::string number = std::to_string(earlier.empty() ? 1 : earlier.rbegin()->first + 1);
  const fs::path draft = of_name / (".new-" + to_hex(random_bytes(4)));
  const std::shared_ptr<void> cleaned(nullptr, [&](void* /*nothing*/) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
  });
  if (!os::make_private_directory(folder_) || !os::make_private_directory(folder_ / ".live") ||
      !os::make_private_directory(draft)) {
    os::throw_errno("make " + draft.string());
  }
  JobFolder(draft).create(description, request);
  os::replace_file(folder_ / ".live" / (name + "." + number), "");
  // Of two submitters, the second finds a folder that is not empty.
  std::error_code taken;
  fs::rename(draft, of_name / number, taken);
  if (taken) {
    throw BadOption(live_job_message(name));
  }
  os::sync_to_disk(of_name);
  return JobFolder(of_name / number);
}

std::optional<JobFolder> JobStore::find(const std::string& name) const {
  check_job_name(name);
  const auto jobs = numbered_in(folder_ / name);
  return jobs.empty() ? std::nullopt : std::optional(JobFolder(jobs.rbegin()->second));
}

std::vector<JobFolder> JobStore::all() const {
  std::vector<JobFolder> jobs;
  for (const fs::path& entry : os::entries_of(folder_)) {
    const std::string name = entry.filename();
    if (std::optional<JobFolder> job = is_job_name(name) ? find(name) : std::nullopt) {
      jobs.push_back(std::move(*job));
    }
  }
  return jobs;
}

std::vector<JobFolder> JobStore::live() const {
  std::vector<JobFolder> jobs;
  for (const fs::path& mark : os::entries_of(folder_ / ".live")) {
    if (!is_job_name(mark.stem().native()) || !mark.has_extension()) {
      continue;
    }
    JobFolder job(folder_ / mark.stem() / mark.extension().native().substr(1));
    std::error_code ignored;
    if (job.has_ended() || (!fs::exists(job.path()) && !is_fresh(mark, submission_life))) {
      fs::remove(mark, ignored);
    } else if (fs::exists(job.path())) {
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

void JobStore::remove_earlier(const JobFolder& job) {
  const fs::path of_name = job.path().parent_path();
  std::error_code ignored;
  for (const auto& [number, path] : numbered_in(of_name)) {
    if (path == job.path()) {
      break;
    }
    if (!JobFolder(path).has_driver()) {
      fs::remove_all(path, ignored);
    }
  }
  for (const fs::path& entry : os::entries_of(of_name)) {
    if (entry.filename().native().starts_with(".new-") && !is_fresh(entry, submission_life)) {
      fs::remove_all(entry, ignored);
    }
  }
}

std::vector<JobFolder> JobStore::still_stopping(const JobFolder& job) {
  std::vector<JobFolder> jobs;
  for (const auto& [number, path] : numbered_in(job.path().parent_path())) {
    if (path != job.path() && JobFolder(path).has_ended() && JobFolder(path).has_driver()) {
      jobs.emplace_back(path);
    }
  }
  return jobs;
}

void JobStore::remove(const JobFolder& job) const {
  const fs::path of_name = job.path().parent_path();
  if (!job.has_ended() || job.has_driver()) {
    throw BadOption(fmt::format("the job {} {}", of_name.filename().string(),
                                job.has_ended() ? "is still stopping" : "has not ended"));
  }
  live();  // Its mark must not be taken for that of the next job with its number.
  const fs::path trash = folder_ / (".removed-" + to_hex(random_bytes(4)));
  fs::rename(of_name, trash);
  fs::remove_all(trash);
}

Value JobStore::answer(const Dict& question) const {
  const auto ask = question.at("ask").as<std::string>();
  if (ask == "list") {
    List statuses;
    for (const JobFolder& job : all()) {
      try {
        statuses.emplace_back(job.status());
      } catch (const std::exception&) {
        continue;  // It is being replaced, or is damaged. Asking for it by name says which.
      }
    }
    return statuses;
  }
  if (ask == "start") {
    Dict description;
    for (const char* key : {"id", "name", "function", "signature"}) {
      description.set(key, question.at(key).as<std::string>());
    }
    return add(description, question.at("request")).status();
  }
  const std::optional<JobFolder> job = find(question.at("name").as<std::string>());
  if (!job || ask == "status") {
    return job ? job->status() : Value();
  }
  if (job->description().at("id") != question.at("id")) {
    return {};
  }
  if (ask == "cancel") {
    return job->fail(ErrorKind::cancelled, question.at("reason").as<std::string>());
  }
  if (ask == "log") {
    return job->read_log(question.at("from").as<std::uint64_t>());
  }
  if (ask == "outcome") {
    return List(1, job->outcome());
  }
  if (ask == "withdraw" && job->has_ended() && !job->has_driver()) {
    live();
    return fs::remove_all(job->path()) > 0;
  }
  if (ask == "remove") {
    remove(*job);
    return true;
  }
  throw BadMessage("there is no such question about a job");
}

}  // namespace callsign
