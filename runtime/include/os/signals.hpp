#pragma once

#include <pthread.h>

#include <csignal>

namespace callsign::os {

/// Callsign's own threads call this, so that signals go to the program's threads.
inline void block_signals_on_this_thread() {
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

}  // namespace callsign::os
