#pragma once

#include "simulation/world.hpp"

namespace callsign::simulation {

/// One attempt of a task that has children: what it asks of its driver, and what it makes of the
/// replies. A child's number in the requests is its number in the world, plus one.
class Parent {
 public:
  Parent(World& world, std::uint64_t task) : world_(world), task_(task) {}

  /// What it asks now. It is done once this is empty and it doesn't wait.
  std::vector<wire::Request> next_requests();
  bool waits() const { return !awaited_.empty(); }
  void take(const wire::Reply& reply);

 private:
  std::uint64_t add_child(std::uint32_t function);
  void submit(std::uint64_t child, std::uint64_t actor);
  void use_actor();

  World& world_;
  std::uint64_t task_;
  std::uint32_t submitted_ = 0;
  bool has_begun_ = false;
  /// The number and the task of the actor that it has, if any.
  std::uint64_t handle_ = 0;
  std::uint64_t actor_ = 0;
  /// Maps each awaited number to the child whose answer it brings.
  std::map<std::uint64_t, std::uint64_t> awaited_;
  std::vector<wire::Request> requests_;
};

}  // namespace callsign::simulation
