#pragma once

#include "jit/generate.hpp"
#include "link/setup.hpp"
#include "os/descriptor.hpp"
#include "wire/messages.hpp"

#include <map>

namespace callsign::worker {

/// An executor's compiled variants: from memory, else from the disk cache, else from the compiler.
class Kernels {
 public:
  Kernels(const ExecutorSetup& setup, ModuleHost& host) : setup_(setup), host_(host) {}

  /// `source` is the descriptor of the module's preprocessed source. Throws BadFile.
  void add(const FunctionTable::Entry& entry, int source);

  /// Notes in `facts` where the variant came from. Throws BadFile if it doesn't compile, and
  /// TaskCrashed, which is worth a retry, if the compiler is lost.
  const abi::Function& variant_for(const FunctionTable::Entry& entry, const Bindings& bindings,
                                   const List& arguments, wire::RunFacts& facts);

  /// Code is never unloaded, so an executor that is full should make way for a new one.
  bool full() const { return libraries_.size() + failures_ >= bounds::max_loaded_variants; }

 private:
  struct Loaded {
    abi::Function function{};
    std::string
        problem{};  ///< Kept, so that a thousand calls don't each compile to the same error.
  };

  struct Kernel {
    KernelTemplate form;
    int source;
    std::map<KernelTemplate::Variant, Loaded> variants{};
  };

  Loaded load(const FunctionTable::Entry& entry, const Kernel& kernel,
              const KernelTemplate::Variant& variant, wire::RunFacts& facts);

  const ExecutorSetup& setup_;
  ModuleHost& host_;
  std::map<const FunctionTable::Entry*, Kernel> kernels_;
  /// The loader knows a library by its path, so a descriptor's number must never be used again.
  std::vector<os::Descriptor> libraries_;
  std::size_t failures_ = 0;
};

}  // namespace callsign::worker
