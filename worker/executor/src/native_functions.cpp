#include "executor/native_functions.hpp"

#include "arenas.hpp"
#include "executor/executor.hpp"
#include "jit/kernels.hpp"
#include "jit/library_copies.hpp"
#include "link/records.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <cstdlib>

namespace callsign::worker {
namespace {

class NativeFunctions final : public Functions {
 public:
  explicit NativeFunctions(std::function<ModuleDescriptors(std::size_t)> descriptors_of)
      : descriptors_of_(std::move(descriptors_of)) {}

  LoadedModules load(const ExecutorSetup& setup,
                     std::atomic<std::uint32_t>& loading_module) override {
    setup_ = &setup;
    kernels_.emplace(setup, host_);
    arenas_.emplace(setup.cpus);
    for (std::size_t module = 0; module < setup.modules.size(); ++module) {
      ::fcntl(descriptors_of_(module).library, F_SETFD, FD_CLOEXEC);
      ::fcntl(descriptors_of_(module).source, F_SETFD, FD_CLOEXEC);
    }
    for (std::size_t module = 0; module < setup.modules.size(); ++module) {
      loading_module = static_cast<std::uint32_t>(module);
      try {
        load_module(module);
      } catch (const BadFile& error) {
        throw BadFile(fmt::format("cannot load the module {}: {}",
                                  setup.modules[module].origin.path, error.what()));
      }
    }
    if (setup.catalog_digest.empty()) {
      kernels_->check(setup.variants_in_use);
    }
    return {table_.catalog()};
  }

  std::string prepare(std::uint32_t function, const Bindings& bindings, const List& arguments,
                      wire::RunFacts& facts) override {
    const FunctionTable::Entry& entry = table_.at(function);
    if (!entry.is_kernel()) {
      prepared_ = &entry.declaration.function;
      return "";
    }
    Kernels::Choice choice = kernels_->variant_for(entry, bindings, arguments, facts);
    prepared_ = &choice.function;
    return std::move(choice.in_use);
  }

  Value call(std::uint32_t /*function*/, const List& arguments, TaskContext& task) override {
    return host_.call(*prepared_, arguments, task);
  }

  void parallel_for(std::uint32_t cpus, Index count, Index grain,
                    const std::function<void(Index, Index)>& body) override {
    arenas_->parallel_for(cpus, count, grain, body);
  }

  bool needs_replacing() const override { return kernels_->full(); }
  bool keeps_objects() const override { return true; }
  bool is_broken() const override { return host_.is_gpu_broken(); }

 private:
  void load_module(std::size_t index) {
    const ExecutorSetup::Module& module = setup_->modules[index];
    std::string path = os::path_of(descriptors_of_(index).library);
    if (!module.shared_libraries.empty()) {
      path = library_copies_.bundle(path, module.shared_libraries);
    }
    std::vector<Declaration> declarations;
    try {
      declarations = host_.load(path);
    } catch (const BadFile& error) {
      // A copy in memory can't find libraries by $ORIGIN, so fall back to the original file if it
      // is unchanged.
      const bool lacks_library = std::string_view(error.what()).find("cannot open shared object") !=
                                 std::string_view::npos;
      if (!lacks_library || module.has_source() || !module.shared_libraries.empty() ||
          digest_of_file(module.absolute_path) != module.content_digest) {
        throw;
      }
      path = module.absolute_path;
      declarations = host_.load(path);
    }
    table_.add(module.origin, declarations);
    const std::vector<Declaration> variants = host_.load_variants(path);
    for (const FunctionTable::Entry& entry : table_.entries()) {
      if (entry.module == index && entry.is_kernel()) {
        module.has_source() ? kernels_->add(entry, descriptors_of_(index).source)
                            : kernels_->add_prebuilt(entry, variants);
      }
    }
  }

  std::function<ModuleDescriptors(std::size_t)> descriptors_of_;
  const ExecutorSetup* setup_ = nullptr;
  LibraryCopies library_copies_;
  ModuleHost host_;
  FunctionTable table_;
  std::optional<Kernels> kernels_;
  std::optional<Arenas> arenas_;
  const abi::Function* prepared_ = nullptr;
};

}  // namespace

std::unique_ptr<Functions> make_native_functions(
    std::function<ModuleDescriptors(std::size_t)> descriptors_of) {
  return std::make_unique<NativeFunctions>(std::move(descriptors_of));
}

void run_native_executor(ConnectNestedCalls connect) {
  const std::unique_ptr<Functions> functions = make_native_functions([](std::size_t module) {
    const int library = first_module_descriptor + 2 * static_cast<int>(module);
    return ModuleDescriptors{library, library + 1};
  });
  run_executor(*functions, connect);
  std::exit(0);
}

}  // namespace callsign::worker
