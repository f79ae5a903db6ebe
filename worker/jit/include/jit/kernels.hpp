#pragma once

#include "jit/module_compiler.hpp"
#include "jit/specialiser.hpp"
#include "os/descriptor.hpp"
#include "wire/messages.hpp"

#include <map>

namespace callsign::worker {

/// Supplies an executor's kernel variants from memory, the disk cache or the compiler, in that
/// order. A prebuilt module has only the variants that were built into it.
class Kernels {
 public:
  Kernels(const ExecutorSetup& setup, ModuleHost& host) : setup_(setup), host_(host) {}

  /// `source` is the descriptor of the module's preprocessed source.
  void add(const FunctionTable::Entry& entry, int source);
  /// `variants` lists every variant that the module's library declares. Throws BadFile.
  void add_prebuilt(const FunctionTable::Entry& entry, const std::vector<Declaration>& variants);

  struct Choice {
    const abi::Function& function;
    /// An entry for ExecutorSetup::variants_in_use. Each variant gives one about once a minute.
    std::string in_use;
  };

  /// Notes in `facts` where the variant came from. Throws BadFile if it doesn't compile, and
  /// TaskCrashed, which is worth a retry, if the compiler was killed or couldn't run.
  Choice variant_for(const FunctionTable::Entry& entry, const Bindings& bindings,
                     const List& arguments, wire::RunFacts& facts);

  /// Loads what the calls of an earlier build would need now. Leaves out those whose kernel or
  /// constants are gone. Throws BadFile if one doesn't compile.
  void check(const Words& variants_in_use);

  /// Code is never unloaded, so an executor with too many variants should be replaced.
  bool full() const { return libraries_.size() + failures_ >= bounds::max_loaded_variants; }

 private:
  struct Loaded {
    abi::Function function{};
    /// The compile or load error, if any. It is cached so that later calls don't compile again.
    std::string problem{};
    Variant constants{};
    mutable Time next_report_at{};
  };

  struct Kernel {
    const FunctionTable::Entry& entry;
    int source;  ///< -1 if it is prebuilt.
    Specialiser specialiser{entry.constants};
    std::map<Variant, Loaded> variants{};
    /// Maps the exact constants of recent calls to the variant that served them.
    std::map<Variant, const Loaded*> served_by{};
    /// The indexes of the dimensions that the template needs at compile time.
    std::set<std::size_t> needed{};
    /// Compiles that timed out. Calls fail at once, but not for ever: the host may have been busy.
    std::map<Variant, std::pair<Time, std::string>> timed_out{};
  };

  static const Loaded& select(const Kernel& kernel, const Variant& exact);
  const Loaded& specialise(Kernel& kernel, const Variant& exact, wire::RunFacts& facts);
  const Loaded& load(Kernel& kernel, const ModuleCompiler& compiler, const Variant& variant,
                     wire::RunFacts& facts);
  const Loaded& install(Kernel& kernel, const Variant& variant, const DiskCache::Found& library,
                        wire::RunFacts& facts);
  const Loaded& note_failure(Kernel& kernel, const Variant& variant, std::string problem);

  const ExecutorSetup& setup_;
  ModuleHost& host_;
  std::map<const FunctionTable::Entry*, Kernel> kernels_;
  /// Never closed: the loader identifies a library by its path, which holds the descriptor number.
  std::vector<os::Descriptor> libraries_;
  std::size_t failures_ = 0;
};

/// Throws BadFile if the C++ types of a variant disagree with its kernel's signature.
void check_variant(const KernelVariant& variant, const abi::Function& function);

}  // namespace callsign::worker
