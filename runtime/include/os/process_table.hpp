// What /proc says about running processes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace callsign::os {

std::vector<pid_t> children_of(pid_t parent);

/// `root` and all its descendants, parents first.
std::vector<pid_t> process_tree(pid_t root);

/// The process's arguments, each terminated by a null character.
std::string command_line(pid_t pid);

bool handles_signal(pid_t pid, int signal);

/// Whether the process is a helper that multiprocessing, joblib or PyTorch starts to clean up
/// /dev/shm. Such a helper removes their files and exits once the processes that use it have ended.
bool is_resource_tracker(pid_t pid);

/// Kills `root` and its descendants, also those that left its process group. It spares resource
/// trackers, and returns whether there was one.
bool kill_tree(pid_t root);

/// Resident memory that is the process's own: neither shared nor backed by a file.
std::uint64_t private_memory_bytes(pid_t pid);
/// The sum of `private_memory_bytes` over `root` and its descendants.
std::uint64_t tree_memory_bytes(pid_t root);

/// Differs between hosts, and after a reboot. It is the prefix of every `process_identity`.
std::string boot_identity();

/// Distinguishes a process from any other with the same pid, on any host. Empty if it has ended.
std::string process_identity(pid_t pid);

}  // namespace callsign::os
