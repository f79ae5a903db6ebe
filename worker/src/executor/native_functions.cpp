#include "executor/native_functions.hpp"

#include "executor/arenas.hpp"
#include "executor/executor.hpp"
#include "jit/kernels.hpp"
#include "link/records.hpp"
#include "os/file.hpp"
#include "text/digest.hpp"

#include <fcntl.h>
#include <fmt/core.h>

namespace callsign::worker {
namespace {

int library_descriptor(std::size_t module) {
  return first_module_descriptor + 2 * static_cast<int>(module);
}
int source_descriptor(std::size_t module) { return library_descriptor(module) + 1; }

class NativeFunctions final : public Functions {
 public:
  LoadedModules load(const ExecutorSetup& setup,
                     std::atomic<std::uint32_t>& loading_module) override {
    setup_ = &setup;
    kernels_.emplace(setup, host_);
    arenas_.emplace(setup.cpus);
    for (int descriptor = first_module_descriptor;
         descriptor < library_descriptor(setup.modules.size()); ++descriptor) {
      ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    for (std::size_t module = 0; module < setup.modules.size(); ++module) {
      loading_module = static_cast<std::uint32_t>(module);
      try {
        table_.add(setup.modules[module].origin, open_library(module));
      } catch (const BadFile& error) {
        throw BadFile(fmt::format("cannot load the module {}: {}",
                                  setup.modules[module].origin.path, error.what()));
      }
    }
    const Catalog catalog = table_.catalog();
    for (std::uint32_t index = 0; index < catalog.size(); ++index) {
      if (catalog[index].is_kernel) {
        kernels_->add(table_.at(index), source_descriptor(table_.at(index).module));
      }
    }
    return {catalog};
  }

  void prepare(std::uint32_t function, const Bindings& bindings, const List& arguments,
               wire::RunFacts& facts) override {
    const FunctionTable::Entry& entry = table_.at(function);
    const abi::Function& plain = entry.declaration.function;
    prepared_ = plain.invoke != nullptr ? &plain
                                        : &kernels_->variant_for(entry, bindings, arguments, facts);
  }

  Value call(std::uint32_t /*function*/, const List& arguments, TaskContext& task) override {
    return host_.call(*prepared_, arguments, task);
  }

  void parallel_for(std::uint32_t cpus, Index count, Index grain,
                    const std::function<void(Index, Index)>& body) override {
    arenas_->parallel_for(cpus, count, grain, body);
  }

  bool spent() const override { return kernels_->full(); }

 private:
  std::vector<Declaration> open_library(std::size_t index) {
    const ExecutorSetup::Module& module = setup_->modules[index];
    try {
      return host_.load(os::path_of(library_descriptor(index)));
    } catch (const BadFile& error) {
      // A copy in memory can't find libraries by $ORIGIN. The file can, and will do while it is
      // unchanged.
      const bool lacks_library = std::string_view(error.what()).find("cannot open shared object") !=
                                 std::string_view::npos;
      if (!lacks_library || module.origin.has_source ||
          digest({os::read_file(module.absolute_path, SIZE_MAX - 1)}) != module.content_digest) {
        throw;
      }
      return host_.load(module.absolute_path);
    }
  }

  const ExecutorSetup* setup_ = nullptr;
  ModuleHost host_;
  FunctionTable table_;
  std::optional<Kernels> kernels_;
  std::optional<Arenas> arenas_;
  const abi::Function* prepared_ = nullptr;
};

}  // namespace

void run_native_executor() {
  NativeFunctions functions;
  run_executor(functions);
}

}  // namespace callsign::worker
