#pragma once

#include "programs/program.hpp"
#include "programs/python_files.hpp"

namespace callsign::worker {

/// The user's own files that a program runs, as they were when the worker loaded it.
struct ProgramFiles {
  /// Reads the files that the command names, and follows what they name, import and link. `python`
  /// has the files that they could import; this adds those that it lacks, and takes out those that
  /// the program writes. Throws BadFile.
  static ProgramFiles read(const Program& program, PythonFiles& python);

  /// Throws BuildMismatch if a file that the program would read from the disk has changed.
  void require_unchanged() const;

  /// Of all of `files`, without their paths.
  std::string digest;
  /// What stands in place of `digest` in each of these.
  StudyKeys study_keys;
  FileDigests files;
  /// Those of `files` that it reads from the disk. It gets the others as they were kept.
  Words read_from_disk;
};

}  // namespace callsign::worker
