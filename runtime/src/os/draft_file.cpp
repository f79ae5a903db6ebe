#include "os/draft_file.hpp"

#include "bounds.hpp"
#include "text/digest.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace callsign::os {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_gathered = 256 * kibibyte;

/// Resolves symlinks, including one whose target doesn't exist yet.
fs::path through_links(fs::path path) {
  constexpr int most_links = 40;
  std::error_code ignored;
  for (int links = 0; links < most_links && fs::is_symlink(path, ignored); ++links) {
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return path;
}

}  // namespace

DraftFile::DraftFile(const fs::path& destination, Access access)
    : destination_(
          fs::absolute(access == Access::inherited ? through_links(destination) : destination)),
      hidden_name_(destination_.parent_path() / (prefix + to_hex(random_bytes(8)))) {
  struct stat old {};
  const bool replaces = access == Access::inherited && ::stat(destination_.c_str(), &old) == 0;
  if (replaces) {
    // Refuse a device or a read-only file, which the rename would otherwise replace.
    errno = S_ISDIR(old.st_mode) ? EISDIR : EINVAL;
    check(S_ISREG(old.st_mode) && ::access(destination_.c_str(), W_OK) == 0);
  }
  const mode_t mode = access == Access::owner || replaces ? 0600 : 0666;
  file_ = Descriptor(
      ::open(destination_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (!file_) {
    file_ = Descriptor(::open(hidden_name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
    check(static_cast<bool>(file_));
    has_hidden_name_ = true;
  }
  if (replaces) {
    ::fchmod(file_.get(), old.st_mode & 0777U);
  }
}

DraftFile::~DraftFile() {
  if (has_hidden_name_) {
    ::unlink(hidden_name_.c_str());
  }
}

void DraftFile::check(bool succeeded) const {
  if (!succeeded) {
    throw_errno("write " + destination_.string());
  }
}

void DraftFile::write(std::string_view bytes) {
  if (gathered_.size() + bytes.size() > most_gathered) {
    flush();
  }
  if (bytes.size() > most_gathered) {
    write_through(bytes);
  } else {
    gathered_ += bytes;
  }
  position_ += bytes.size();
}

void DraftFile::flush() {
  write_through(gathered_);
  gathered_.clear();
}

void DraftFile::write_through(std::string_view bytes) {
  try {
    write_all(file_.get(), bytes);
  } catch (const std::system_error& error) {
    errno = error.code().value();
    check(false);
  }
}

void DraftFile::seek(std::uint64_t position) {
  flush();
  check(::lseek(file_.get(), static_cast<off_t>(position), SEEK_SET) >= 0);
  position_ = position;
}

bool DraftFile::link_as(const std::string& name) const {
  const std::string source = has_hidden_name_ ? hidden_name_ : path_of(file_.get());
  return ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void DraftFile::replace(bool durable) {
  flush();
  check(!durable || ::fsync(file_.get()) == 0);
  // A network file system may report a full disk only when a descriptor is closed.
  check(::close(::fcntl(file_.get(), F_DUPFD_CLOEXEC, 0)) == 0);
  check(has_hidden_name_ || link_as(hidden_name_));
  has_hidden_name_ = true;
  check(::rename(hidden_name_.c_str(), destination_.c_str()) == 0);
  has_hidden_name_ = false;
  if (durable) {
    const Descriptor directory(
        ::open(destination_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    check(!directory || ::fsync(directory.get()) == 0 || errno == EINVAL);
  }
}

void DraftFile::publish_unless_present() {
  flush();
  check(::fsync(file_.get()) == 0 && (link_as(destination_) || errno == EEXIST));
}

}  // namespace callsign::os
