// For LD_PRELOAD: makes the files below $FAULTY_FOLDER behave as a bad file server's do. Each fault
// lasts while a file of its name is in the folder $FAULTS.
//
//   stall        calls on those files wait
//   stale        every second such call fails with ESTALE
//   local_locks  flock always succeeds, as if other holders were on other hosts
//   no_threads   no thread can be started
//   throw        the next recvmsg throws, and removes this file
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace {

std::string file_of(const char* fault) {
  const char* folder = std::getenv("FAULTS");
  return std::string(folder != nullptr ? folder : "/nowhere") + "/" + fault;
}

bool is_on(const char* fault) {
  return ::syscall(SYS_faccessat, AT_FDCWD, file_of(fault).c_str(), F_OK) == 0;
}

/// Returns false if the call should fail.
bool reach_server(const char* path) {
  static std::atomic<unsigned> calls = 0;
  const char* folder = std::getenv("FAULTY_FOLDER");
  if (path == nullptr || folder == nullptr || !std::string_view(path).starts_with(folder)) {
    return true;
  }
  while (is_on("stall")) {
    ::usleep(10'000);
  }
  const bool fails = is_on("stale") && ++calls % 2 == 0;
  errno = ESTALE;
  return !fails;
}

template <class... Arguments>
int call_real(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(::dlsym(RTLD_NEXT, name))(arguments...);
}

/// The fault "kill_N" kills the process as it asks for its Nth sync.
int sync_or_die(const char* name, int file) {
  static std::atomic<unsigned> syncs = 0;
  if (is_on(("kill_" + std::to_string(++syncs)).c_str())) {
    ::syscall(SYS_kill, ::getpid(), 9);
  }
  return call_real(name, file);
}

}  // namespace

// Each is given its name by a label, so that it doesn't clash with the C library's declaration.
int faulty_open(const char* path, int flags, int mode) asm("open");
int faulty_open(const char* path, int flags, int mode) {
  return reach_server(path) ? call_real("open", path, flags, mode) : -1;
}

int faulty_openat(int folder, const char* path, int flags, int mode) asm("openat");
int faulty_openat(int folder, const char* path, int flags, int mode) {
  return reach_server(path) ? call_real("openat", folder, path, flags, mode) : -1;
}

int faulty_stat(const char* path, void* status) asm("stat");
int faulty_stat(const char* path, void* status) {
  return reach_server(path) ? call_real("stat", path, status) : -1;
}

int faulty_utimensat(int folder, const char* path, void* times, int flags) asm("utimensat");
int faulty_utimensat(int folder, const char* path, void* times, int flags) {
  return reach_server(path) ? call_real("utimensat", folder, path, times, flags) : -1;
}

int faulty_remove(const char* path) asm("remove");
int faulty_remove(const char* path) { return reach_server(path) ? call_real("remove", path) : -1; }

int faulty_execvpe(const char* path, void* arguments, void* variables) asm("execvpe");
int faulty_execvpe(const char* path, void* arguments, void* variables) {
  reach_server(path);
  return call_real("execvpe", path, arguments, variables);
}

int faulty_spawn(void* id, const char* path, void* actions, void* attributes, void* arguments,
                 void* variables) asm("posix_spawnp");
int faulty_spawn(void* id, const char* path, void* actions, void* attributes, void* arguments,
                 void* variables) {
  reach_server(path);
  return call_real("posix_spawnp", id, path, actions, attributes, arguments, variables);
}

int faulty_flock(int file, int operation) asm("flock");
int faulty_flock(int file, int operation) {
  return is_on("local_locks") ? 0 : call_real("flock", file, operation);
}

int faulty_fsync(int file) asm("fsync");
int faulty_fsync(int file) { return sync_or_die("fsync", file); }

int faulty_fdatasync(int file) asm("fdatasync");
int faulty_fdatasync(int file) { return sync_or_die("fdatasync", file); }

int faulty_thread(void* id, void* attributes, void* start, void* argument) asm("pthread_create");
int faulty_thread(void* id, void* attributes, void* start, void* argument) {
  return is_on("no_threads") ? EAGAIN
                             : call_real("pthread_create", id, attributes, start, argument);
}

ssize_t faulty_recvmsg(int socket, void* message, int flags) asm("recvmsg");
ssize_t faulty_recvmsg(int socket, void* message, int flags) {
  if (::unlink(file_of("throw").c_str()) == 0) {
    throw std::logic_error("an injected fault");
  }
  return ::syscall(SYS_recvmsg, socket, message, flags);
}
