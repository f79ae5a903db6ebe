#include "change_log.hpp"

#include "os/draft_file.hpp"
#include "os/file.hpp"
#include "text/number.hpp"
#include "wire/value_codec.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <cstring>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view log_prefix = "changes.";

/// The header of a record. A zlib stream follows, which has its own checksum.
struct RecordHead {
  std::uint64_t compressed_bytes;
  std::uint64_t bytes;
};

/// Returns the directory's logs, keyed by writer number.
std::map<std::uint64_t, fs::path> logs_in(const fs::path& directory) {
  std::map<std::uint64_t, fs::path> logs;
  for (const fs::path& file : os::entries_of(directory)) {
    const std::string name = file.filename();
    if (std::uint64_t writer = 0; name.starts_with(log_prefix) &&
                                  callsign::read_number(name.substr(log_prefix.size()), writer)) {
      logs[writer] = file;
    }
  }
  return logs;
}

std::string record_of(const os::Buffer& plain) {
  uLongf size = ::compressBound(plain.size);
  std::string record(sizeof(RecordHead) + size, '\0');
  if (::compress2(reinterpret_cast<Bytef*>(record.data() + sizeof(RecordHead)), &size,
                  reinterpret_cast<const Bytef*>(plain.data.get()), plain.size,
                  Z_BEST_SPEED) != Z_OK) {
    throw std::bad_alloc();
  }
  const RecordHead head{size, plain.size};
  std::memcpy(record.data(), &head, sizeof head);
  record.resize(sizeof head + size);
  return record;
}

/// Removes and returns the first record. Empty if it is truncated, as the last may be after a kill.
std::optional<wire::Payload> take_record(std::string_view& rest) {
  constexpr std::uint64_t best_ratio_of_zlib = 1032;
  RecordHead head{};
  if (rest.size() < sizeof head) {
    return std::nullopt;
  }
  std::memcpy(&head, rest.data(), sizeof head);
  rest.remove_prefix(sizeof head);
  if (head.compressed_bytes > rest.size() ||
      head.bytes > best_ratio_of_zlib * head.compressed_bytes) {
    return std::nullopt;
  }
  const std::shared_ptr<std::byte> plain = os::allocate(head.bytes);
  uLongf size = head.bytes;
  const int status =
      ::uncompress(reinterpret_cast<Bytef*>(plain.get()), &size,
                   reinterpret_cast<const Bytef*>(rest.data()), head.compressed_bytes);
  rest.remove_prefix(head.compressed_bytes);
  return status == Z_OK ? std::optional(wire::Payload(os::Buffer{plain, size})) : std::nullopt;
}

}  // namespace

std::uint64_t ChangeLog::next_writer(const fs::path& directory) {
  const auto logs = logs_in(directory);
  return logs.empty() ? 1 : logs.rbegin()->first + 1;
}

ChangeLog::ChangeLog(const fs::path& directory, std::uint64_t writer, std::uint64_t serial)
    : path_(directory / fmt::format("{}{}", log_prefix, writer)), serial_(serial) {
  os::DraftFile draft(path_, os::DraftFile::Access::inherited);
  // The first record has no changes. It says which commit the others follow.
  draft.write(record_of(wire::encode_value(Changes{serial}.to_value()).contiguous()));
  draft.replace(true);
  file_ = os::Descriptor(::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file_) {
    os::throw_errno("write " + path_.string());
  }
  for (const auto& [other, file] : logs_in(directory)) {
    if (other < writer) {
      fs::remove(file);
    }
  }
}

void ChangeLog::append(Changes& changes) {
  changes.serial = ++serial_;
  const os::Buffer plain = wire::encode_value(changes.to_value()).contiguous();
  try {
    os::write_all(file_.get(), record_of(plain));
    os::checked(::fdatasync(file_.get()), "sync");
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "cannot write " + path_.string());
  }
  appended_bytes_ += plain.size;
}

ChangeLogReader::ChangeLogReader(const fs::path& directory) {
  if (const auto logs = logs_in(directory); !logs.empty()) {
    path_ = logs.rbegin()->second;
    file_ = os::open_for_reading(path_);
  }
}

bool ChangeLogReader::replay(std::uint64_t serial, const std::function<void(Changes&&)>& take) {
  while (exists() && os::read_some(file_.get(), bytes_)) {
  }
  try {
    std::string_view rest = bytes_;
    for (bool is_first = true; const std::optional<wire::Payload> record = take_record(rest);
         is_first = false) {
      Changes changes = Changes::from_value(wire::decode_value(*record));
      if (changes.serial > serial && is_first) {
        return false;
      }
      if (changes.serial > serial) {
        take(std::move(changes));
      }
    }
  } catch (const BadFile&) {
    throw;
  } catch (const Error& error) {
    throw BadFile(fmt::format("{} is damaged: {}", path_.string(), error.what()));
  }
  return true;
}

}  // namespace callsign::driver
