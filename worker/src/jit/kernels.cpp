#include "jit/kernels.hpp"

#include "jit/disk_cache.hpp"
#include "signature/native_check.hpp"
#include "text/digest.hpp"

#include <fmt/core.h>

namespace callsign::worker {

void Kernels::add(const FunctionTable::Entry& entry, int source) {
  kernels_.emplace(&entry,
                   Kernel{KernelTemplate(entry.signature, entry.declaration.instance), source});
}

const abi::Function& Kernels::variant_for(const FunctionTable::Entry& entry,
                                          const Bindings& bindings, const List& arguments,
                                          wire::RunFacts& facts) {
  Kernel& kernel = kernels_.at(&entry);
  const KernelTemplate::Variant variant = kernel.form.variant_for(bindings, arguments);
  facts.kernel = wire::KernelOrigin::memory;
  auto found = kernel.variants.find(variant);
  if (found == kernel.variants.end()) {
    const Time start = Clock::now();
    found = kernel.variants.emplace(variant, load(entry, kernel, variant, facts)).first;
    facts.kernel_time = Clock::now() - start;
  }
  if (!found->second.problem.empty()) {
    throw BadFile(found->second.problem);
  }
  return found->second.function;
}

Kernels::Loaded Kernels::load(const FunctionTable::Entry& entry, const Kernel& kernel,
                              const KernelTemplate::Variant& variant, wire::RunFacts& facts) {
  const ExecutorSetup::Module& module = setup_.modules[entry.module];
  const std::string trailer = kernel.form.trailer(variant);
  const auto compile = [&] {
    const os::Buffer source = os::map_file(kernel.source);
    return setup_.toolchain.compile(std::string(os::as_text(source.bytes())) + trailer,
                                    std::filesystem::path(module.absolute_path).parent_path());
  };
  const auto failed = [&](const char* how, const std::exception& error) {
    ++failures_;
    return Loaded{{}, fmt::format("{} {}: {}", kernel.form.describe(variant), how, error.what())};
  };
  try {
    const DiskCache::Found library =
        DiskCache(setup_.cache_directory)
            .get_or_make(digest({setup_.toolchain.identity, module.content_digest, trailer}),
                         compile);
    facts.kernel = library.made_now ? wire::KernelOrigin::compiled : wire::KernelOrigin::disk;
    libraries_.push_back(os::sealed_segment("callsign-kernel", library.contents));
    const abi::Function function = host_.load(os::path_of(libraries_.back().get())).at(0).function;
    check_native_types(entry.signature, *function.types, Side::function,
                       kernel.form.bindings_of(variant));
    return {function};
  } catch (const CompilerLost& error) {
    throw TaskCrashed(
        fmt::format("cannot compile {}: {}", kernel.form.describe(variant), error.what()));
  } catch (const CompileError& error) {
    return failed("does not compile", error);
  } catch (const SignatureMismatch& error) {
    return failed("disagrees with its signature", error);
  }
}

}  // namespace callsign::worker
