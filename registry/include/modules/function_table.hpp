#pragma once

#include "modules/module_host.hpp"
#include "signature/catalog.hpp"

#include <deque>

namespace callsign {

/// The module that a set of declarations came from.
struct ModuleOrigin {
  std::string path;  ///< As the user gave it.
  std::string build;
  StudyKeys study_keys{};
  /// As in ResultKeys.
  std::string packages{};
};

/// Every function of an executor, in the order of its catalog.
class FunctionTable {
 public:
  struct Entry {
    Signature signature;
    Declaration declaration;
    std::size_t module;  ///< An index into `modules_`.
    KernelConstants constants;

    bool is_kernel() const { return declaration.function.invoke == nullptr; }
  };

  /// Throws BadFile for a bad signature, C++ types that disagree with one, or a name that is taken.
  void add(const ModuleOrigin& origin, const std::vector<Declaration>& declarations);

  /// The reference stays valid across `add`. Throws UnknownFunction.
  const Entry& at(std::uint32_t index) const;
  const std::deque<Entry>& entries() const { return entries_; }
  Catalog catalog() const;

 private:
  void add_one(const Declaration& declaration);

  std::vector<ModuleOrigin> modules_;
  std::deque<Entry> entries_;
  TakenNames names_;
  std::string last_actor_;
};

}  // namespace callsign
