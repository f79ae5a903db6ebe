#pragma once

#include <pthread.h>

#include <csignal>

namespace callsign::os {

/// For threads of ours: signals are the business of the program's own.
inline void block_signals_on_this_thread() {
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

}  // namespace callsign::os
