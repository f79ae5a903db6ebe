#pragma once

#include "modules/module_host.hpp"
#include "signature/catalog.hpp"

namespace callsign {

/// Where some declarations came from.
struct ModuleOrigin {
  std::string path;  ///< As the user gave it.
  std::string build;
  bool has_source = false;
};

/// Every function of an executor, in the order of its catalog.
class FunctionTable {
 public:
  struct Entry {
    Signature signature;
    Declaration declaration;
    std::size_t module;  ///< Counts the calls of `add`.
  };

  /// Throws BadFile for a bad signature, C++ types that disagree with one, or a name that is taken.
  void add(const ModuleOrigin& origin, const std::vector<Declaration>& declarations);

  /// Throws UnknownFunction.
  const Entry& at(std::uint32_t index) const;
  Catalog catalog() const;

 private:
  void add_one(const Declaration& declaration);

  std::vector<ModuleOrigin> modules_;
  std::vector<Entry> entries_;
  TakenNames names_;
  std::string last_actor_;
};

}  // namespace callsign
