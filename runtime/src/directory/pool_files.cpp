#include "directory/pool_files.hpp"

#include "bounds.hpp"
#include "os/file.hpp"
#include "text/digest.hpp"
#include "text/json.hpp"

namespace callsign {
namespace {

namespace fs = std::filesystem;

constexpr int format = 1;

void write_field(const fs::path& path, const char* key, const Value& value) {
  os::replace_file(path, to_json(Dict{{"format", format}, {key, value}}) + "\n");
}

/// Returns nullopt if the file is missing or not in our format.
template <class T>
std::optional<T> read_field(const fs::path& path, const char* key) {
  try {
    const Value fields = parse_json(os::read_file(path, mebibyte)).value_or(Dict());
    return fields.at("format") == Value(format) ? std::optional(fields.at(key).as<T>())
                                                : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

bool PoolFiles::has_autoscaler() const {
  // Three record lifetimes outlast a Slurm command's timeout and a network file system's caching.
  return is_fresh(folder_ / "pool", 3 * bounds::record_life) &&
         read_field<std::string>(folder_ / "pool", "autoscaler");
}

std::uint64_t PoolFiles::most_workers() const {
  return read_field<std::uint64_t>(folder_ / "pool", "max").value_or(bounds::max_launched_workers);
}

std::string PoolFiles::problem() const {
  return read_field<std::string>(folder_ / "pool", "problem").value_or("");
}

std::string PoolFiles::open(std::uint64_t most_workers) const {
  std::string token = to_hex(random_bytes(8));
  os::make_private_directory(folder_ / "drivers");
  os::replace_file(
      folder_ / "pool",
      to_json(Dict{{"format", format}, {"autoscaler", token}, {"max", most_workers}}) + "\n");
  return token;
}

bool PoolFiles::keep(const std::string& token) const {
  const std::optional<std::string> autoscaler =
      read_field<std::string>(folder_ / "pool", "autoscaler");
  if (autoscaler == token) {
    freshen(folder_ / "pool");
  }
  // A file system that fails for a moment is no reason to end the pool.
  std::error_code error;
  return autoscaler ? autoscaler == token
                    : (fs::exists(folder_ / "pool", error) || error) && problem().empty();
}

void PoolFiles::give_up(const std::string& problem) const {
  write_field(folder_ / "pool", "problem", problem);
}

void PoolFiles::close() const {
  std::error_code ignored;
  fs::remove(folder_ / "pool", ignored);
}

void PoolFiles::want(const std::string& driver, std::uint64_t workers) const {
  const fs::path path = folder_ / "drivers" / driver;
  try {
    workers > 0 ? write_field(path, "workers", workers) : static_cast<void>(fs::remove(path));
  } catch (const std::system_error&) {
    return;  // The caller repeats this, and the next write may succeed.
  }
}

std::uint64_t PoolFiles::wanted_workers() const {
  std::uint64_t workers = 0;
  for (const fs::path& entry : os::entries_of(folder_ / "drivers")) {
    if (std::error_code ignored; is_fresh(entry, bounds::record_life)) {
      workers += read_field<std::uint64_t>(entry, "workers").value_or(0);
    } else {
      fs::remove(entry, ignored);
    }
  }
  return workers;
}

}  // namespace callsign
