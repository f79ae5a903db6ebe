#pragma once

#include "support/processes.hpp"

namespace callsign::test {

/// Moves this process into a network of its own. Call it before any thread starts. Returns false
/// where namespaces can't be made.
bool enter_private_network();

/// A network namespace, joined to this process's own by a virtual cable. Both go with this object.
class Host {
 public:
  explicit Host(int number);

  const std::string& address() const { return address_; }
  /// Runs a command on this host.
  Words prefix() const;
  /// While unplugged, packets are lost without a word to either side.
  void plug(bool in) const;

 private:
  os::Process holder_;
  std::string address_;
};

}  // namespace callsign::test
