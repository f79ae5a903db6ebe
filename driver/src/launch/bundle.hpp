#pragma once

#include "launch/source_files.hpp"
#include "os/descriptor.hpp"

namespace callsign::driver {

/// A folder's files as one stream: a bash script, and then the tar archive that it unpacks. A host
/// needs nothing of Callsign for that, so a setup command can use the files.
class Bundle {
 public:
  /// In the job of a detached sweep, this has what the files held when that was submitted. Throws
  /// BadFile.
  explicit Bundle(SourceFiles files);

  /// Given the stream as its input, this brings the folder up to date.
  static Words unpack_command(const std::string& folder) { return {"bash", "-s", folder}; }

  /// Stores it for such a job, and returns a line of bash for the job's script.
  std::string keep_for_job() const;

  /// The stream, from its start.
  os::Descriptor open() const;
  std::string contents() const;
  std::size_t size() const { return size_; }

  const SourceFiles& files() const { return files_; }
  /// What it holds and what it leaves out. `destination` completes "to ...".
  std::string describe(const std::string& destination) const;

 private:
  SourceFiles files_;
  std::string digest_;
  std::size_t size_ = 0;
  os::Descriptor stream_;
};

}  // namespace callsign::driver
