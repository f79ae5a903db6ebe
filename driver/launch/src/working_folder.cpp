#include "launch/working_folder.hpp"

#include "bounds.hpp"
#include "os/file.hpp"
#include "text/digest.hpp"
#include "text/json.hpp"
#include "text/words.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

fs::path claims_folder() { return callsign_home() / ".code"; }

}  // namespace

WorkingFolder::WorkingFolder(ClusterDirectory cluster, fs::path source)
    : cluster_(std::move(cluster)), source_(std::move(source)) {
  choose();
}

void WorkingFolder::choose() {
  std::optional<int> first_free;
  std::error_code ignored;
  if (fs::exists(claims_folder() / "id", ignored)) {
    home_id_ = os::read_file(claims_folder() / "id", kibibyte);
  }
  for (number_ = 1; fs::exists(claim_file(), ignored); ++number_) {
    const Value claim = parse_json(os::read_file(claim_file(), mebibyte)).value_or(Value());
    const auto* fields = claim.get_if<Dict>();
    if (fields == nullptr || fields->find("format") == nullptr || claim.at("format") != Value(1)) {
      throw BadFile(claim_file().string() + " is not of format 1; remove it to go on");
    }
    const fs::path owner = claim.at("cluster").as<std::string>();
    if (fs::equivalent(owner, cluster_.path(), ignored)) {
      const auto paths = claim.at("include").as<Words>();
      include_ = {paths.begin(), paths.end()};
      is_claimed_ = true;
      return;
    }
    if (!first_free && !fs::exists(owner, ignored)) {
      first_free = number_;
    }
  }
  number_ = first_free.value_or(number_);
}

void WorkingFolder::claim(const std::set<std::string>& include) {
  try {
    os::make_private_directory(callsign_home());
    os::make_private_directory(claims_folder());
    const os::Descriptor lock(
        ::open((claims_folder() / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!lock) {
      os::throw_errno("open the lock in " + claims_folder().string());
    }
    // Where the file system has no locks, only claims that are made at the same moment can clash.
    ::flock(lock.get(), LOCK_EX);
    os::create_file_once(claims_folder() / "id", to_hex(random_bytes(8)));
    choose();
    include_ = include;
    is_claimed_ = true;
    os::replace_file(claim_file(),
                     to_json(Dict{{"format", 1},
                                  {"source", source_.string()},
                                  {"cluster", cluster_.path().string()},
                                  {"include", to_value(Words(include.begin(), include.end()))}}));
  } catch (const std::system_error& error) {
    throw BadFile(error.what());
  }
}

fs::path WorkingFolder::claim_file() const { return claims_folder() / (name() + ".json"); }

std::string WorkingFolder::name() const {
  return digest({source_.native()}).substr(0, 12) + suffix();
}

std::string WorkingFolder::path_by_ssh(const std::string& host) const {
  return ".callsign-code/" + digest({home_id_, host, source_.native()}).substr(0, 12) + suffix();
}

fs::path WorkingFolder::shared_path() const {
  std::error_code ignored;
  const fs::path parent = (cluster_.path() / "").parent_path().parent_path();
  const bool is_at_home =
      fs::weakly_canonical(parent, ignored) == fs::weakly_canonical(callsign_home(), ignored);
  return (is_at_home ? claims_folder() : cluster_.path() / "code") / name();
}

}  // namespace callsign::driver
