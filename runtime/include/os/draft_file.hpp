#pragma once

#include "os/descriptor.hpp"

#include <cstdint>
#include <filesystem>
#include <string>

namespace callsign::os {

/// A file that gets its name only once it is complete. Until then it is unnamed, if the file system
/// allows, so even a kill leaves nothing behind. Failures throw std::system_error.
class DraftFile {
 public:
  enum class Access {
    owner,
    /// The mode of the file being replaced, or else the umask's default. Symlinks are followed.
    inherited,
  };

  /// The prefix of the draft's temporary name, when it needs one.
  static constexpr const char* prefix = ".draft-";

  DraftFile(const std::filesystem::path& destination, Access access);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  /// Small writes are buffered.
  void write(std::string_view bytes);
  std::uint64_t position() const { return position_; }
  void seek(std::uint64_t position);

  /// If `durable`, the contents and the name are on the disk when this returns.
  void replace(bool durable);
  void publish_unless_present();

 private:
  void flush();
  void write_through(std::string_view bytes);
  bool link_as(const std::string& name) const;
  void check(bool succeeded) const;

  std::filesystem::path destination_;
  std::string hidden_name_;
  bool has_hidden_name_ = false;
  Descriptor file_;
  std::string gathered_;
  std::uint64_t position_ = 0;
};

}  // namespace callsign::os
