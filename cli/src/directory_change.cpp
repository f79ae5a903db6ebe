// Replaces chdir and fchdir in this program, which is also the executor of C++ modules, so that it
// hears when a task changes the working directory.
#include "executor/executor.hpp"

#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" [[gnu::visibility("default")]] int chdir(const char* path) noexcept {
  callsign::worker::note_directory_change();
  return static_cast<int>(::syscall(SYS_chdir, path));
}

extern "C" [[gnu::visibility("default")]] int fchdir(int folder) noexcept {
  callsign::worker::note_directory_change();
  return static_cast<int>(::syscall(SYS_fchdir, folder));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
