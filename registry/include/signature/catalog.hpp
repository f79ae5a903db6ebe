// The functions that a worker offers, and their form on the wire (schemas/signature.capnp).
#pragma once

#include "resources.hpp"
#include "signature/constants.hpp"
#include "wire/payload.hpp"

#include <callsign/abi.hpp>

#include <map>
#include <memory>
#include <vector>

namespace callsign {

/// Defaults from a function's author. The caller may override them.
struct FunctionDefaults {
  std::optional<double> cpus{};
  std::optional<int> retries{};
  std::optional<std::chrono::duration<double>> timeout{};
  Resources resources{};
  bool cache = false;
};

using abi::Role;

/// The `digest` of each file's contents, by its path.
using FileDigests = std::map<std::string, std::string>;

/// A study may resume with a different build if one of these matches what it stored.
struct StudyKeys {
  /// Like the build fingerprint, but ignores comments and a module's main block.
  std::string code{};
  /// The build fingerprint that format 1 studies use, which covers fewer files.
  std::string format1_build{};
};

/// Digests of what a function's results depend on, besides its arguments.
struct ResultKeys {
  /// Of the code that it can reach, without comments. Empty if its results can't be cached.
  std::string code{};
  /// Of the installed packages, or for C++, the compiler and the system's headers.
  std::string packages{};
  std::string script_arguments{};
  /// Some parameter's default is a path, which only its worker knows.
  bool has_default_paths = false;

  friend bool operator==(const ResultKeys&, const ResultKeys&) = default;
  /// Never 0. `files` is the digest of the files behind a call's paths, or empty if it has none.
  std::uint64_t witness(std::string_view files) const;
};

struct CatalogEntry {
  Signature signature;
  std::string build;
  std::string module;
  bool is_kernel = false;
  FunctionDefaults defaults{};
  Role role = Role::function;
  KernelConstants constants{};
  /// The Python files of its build, by their paths below the import path. Null if there are none.
  std::shared_ptr<const FileDigests> sources{};
  StudyKeys study_keys{};
  ResultKeys result_keys{};
  /// These are not sent.
  std::vector<std::string> default_paths{};
};

using Catalog = std::vector<CatalogEntry>;

/// Ensures that no two functions of one worker have the same name.
class TakenNames {
 public:
  /// Throws BadFile if the name is taken.
  void take(const std::string& name, const std::string& module);

 private:
  std::map<std::string, std::string> module_of_name_;
};

wire::Payload encode_catalog(const Catalog& catalog);
/// Throws BadMessage.
Catalog decode_catalog(const wire::Payload& payload);

}  // namespace callsign
