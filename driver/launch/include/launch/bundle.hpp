#pragma once

#include "launch/source_files.hpp"
#include "os/descriptor.hpp"

namespace callsign::driver {

/// A folder's files as one stream: a bash script, followed by the tar archive that it unpacks.
/// Unpacking doesn't need Callsign on the host, so a setup command can use the files.
class Bundle {
 public:
  /// In a detached sweep's job, uses the archive saved at submission instead. Throws BadFile.
  explicit Bundle(SourceFiles files);

  /// The command that reads the stream from its input and brings `folder` up to date.
  static Words unpack_command(const std::string& folder) { return {"bash", "-s", folder}; }

  /// Saves the archive for a detached sweep's job. Returns a line of bash for the job's script.
  std::string keep_for_job() const;

  /// Opens the stream at its start.
  os::Descriptor open() const;
  std::string contents() const;
  std::size_t size() const { return size_; }

  const SourceFiles& files() const { return files_; }
  /// Says what the bundle holds and leaves out. `destination` completes "to ...".
  std::string describe(const std::string& destination) const;

 private:
  SourceFiles files_;
  std::string digest_;
  std::size_t size_ = 0;
  os::Descriptor stream_;
};

}  // namespace callsign::driver
