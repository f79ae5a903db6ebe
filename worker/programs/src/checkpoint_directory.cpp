#include "checkpoint_directory.hpp"

namespace callsign::worker {
namespace {

constexpr const char* directory_prefix = "callsign-program-";

}  // namespace

CheckpointDirectory::CheckpointDirectory(const files::FolderCheckpoint& restored,
                                         const files::FolderVersion& start)
    : temporary_(directory_prefix),
      path_(std::filesystem::canonical(temporary_.path()) / "checkpoint") {
  std::filesystem::create_directory(path_);
  files::unpack_folder(restored.packed(start), path_);
}

void CheckpointDirectory::remove_abandoned() {
  os::LockedDirectory::remove_abandoned(directory_prefix);
}

}  // namespace callsign::worker
