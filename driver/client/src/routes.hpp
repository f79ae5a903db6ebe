#pragma once

#include "tunnel.hpp"

#include <memory>

namespace callsign::driver {

/// The addresses of one worker, tried in order. The last one that worked is tried first.
class Routes {
 public:
  /// Throws BadOption if an address is malformed.
  explicit Routes(const WorkerRecord& record);

  /// Where to dial. Null while a tunnel is opening. Throws Unreachable.
  const std::string* current();
  /// Where other workers should dial.
  const std::string& for_workers() const { return addresses_[at_]; }
  bool is_one_of_several() const { return addresses_.size() > 1 || record_.tunnel; }
  /// How long to wait for the current address's first answer.
  Duration patience() const { return addresses_.size() > 1 ? patience_ : Duration::max(); }

  void worked();
  /// Moves to the next address. Once all have failed, returns all their reasons.
  std::optional<std::string> failed(const std::string& reason);

 private:
  WorkerRecord record_;
  std::vector<std::string> addresses_;
  std::size_t at_ = 0;
  std::vector<std::string> reasons_;
  Duration patience_ = std::chrono::seconds(1);
  std::unique_ptr<Tunnel> tunnel_;
};

}  // namespace callsign::driver
