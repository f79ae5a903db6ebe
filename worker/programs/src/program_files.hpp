#pragma once

#include "programs/program.hpp"
#include "programs/python_files.hpp"

namespace callsign::worker {

/// The user's own files that a program runs, as they were when the worker loaded it.
struct ProgramFiles {
  /// Reads the files that the command names, and every file that those name, import or link.
  /// `python` holds the importable files: this adds missing ones, and removes any that the program
  /// writes. Throws BadFile.
  static ProgramFiles read(const Program& program, PythonFiles& python);

  /// Throws BuildMismatch if a file that the program would read from the disk has changed.
  void require_unchanged() const;

  /// Digest of the contents of `files`, without their paths.
  std::string digest;
  /// The digests that replace `digest` in the study keys.
  StudyKeys study_keys;
  FileDigests files;
  /// The `files` that the program reads from disk. It gets the others from the worker's copies.
  Words read_from_disk;
};

}  // namespace callsign::worker
