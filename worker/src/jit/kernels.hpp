#pragma once

#include "jit/module_compiler.hpp"
#include "jit/specialiser.hpp"
#include "os/descriptor.hpp"
#include "wire/messages.hpp"

#include <map>

namespace callsign::worker {

/// An executor's variants of kernels: from memory, else from the disk cache, else from the
/// compiler. Those of a prebuilt module are the ones that it holds.
class Kernels {
 public:
  Kernels(const ExecutorSetup& setup, ModuleHost& host) : setup_(setup), host_(host) {}

  /// `source` is the descriptor of the module's preprocessed source.
  void add(const FunctionTable::Entry& entry, int source);
  /// `variants` are all that its library declares. Throws BadFile.
  void add_prebuilt(const FunctionTable::Entry& entry, const std::vector<Declaration>& variants);

  /// Notes in `facts` where the variant came from. Throws BadFile if it doesn't compile, and
  /// TaskCrashed, which is worth a retry, if the compiler is lost.
  const abi::Function& variant_for(const FunctionTable::Entry& entry, const Bindings& bindings,
                                   const List& arguments, wire::RunFacts& facts);

  /// Code is never unloaded, so an executor that is full should make way for a new one.
  bool full() const { return libraries_.size() + failures_ >= bounds::max_loaded_variants; }

 private:
  struct Loaded {
    abi::Function function{};
    /// Kept, so that a thousand calls don't each compile to the same error.
    std::string problem{};
  };

  struct Kernel {
    const FunctionTable::Entry& entry;
    int source;  ///< -1 if it is prebuilt.
    Specialiser specialiser{entry.constants};
    std::map<Variant, Loaded> variants{};
    /// What has lately served each call's exact constants.
    std::map<Variant, const Loaded*> served_by{};
    /// The positions of the dimensions that its template needs as constants.
    std::set<std::size_t> needed{};
    /// For a while, calls get the same error at once. The host may only have been busy.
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
  /// The loader knows a library by its path, so a descriptor's number must never be used again.
  std::vector<os::Descriptor> libraries_;
  std::size_t failures_ = 0;
};

/// Throws BadFile if the C++ types of a variant disagree with its kernel's signature.
void check_variant(const KernelVariant& variant, const abi::Function& function);

}  // namespace callsign::worker
