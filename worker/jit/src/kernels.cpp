#include "jit/kernels.hpp"

#include "signature/native_check.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <iterator>
#include <sstream>

namespace callsign::worker {
namespace {

std::string describe_use(const FunctionTable::Entry& kernel, const Variant& variant,
                         const Variant& exact) {
  std::string text =
      fmt::format("{}\n{}\n", kernel.signature.name, kernel.constants.describe(variant));
  for (std::size_t at = 0; at < exact.size(); ++at) {
    const KernelConstant& constant = kernel.constants.all()[at];
    text += fmt::format("{} {} {} ", constant.name, static_cast<int>(constant.sort), exact[at]);
  }
  return text;
}

/// The constants of the call in `use`, which describe_use wrote for an earlier build. Empty if that
/// was no call of `kernel`, or if its signature now has other constants or refuses the dtype.
std::optional<Variant> call_in(const std::string& use, const FunctionTable::Entry& kernel) {
  if (!use.starts_with(kernel.signature.name + "\n")) {
    return std::nullopt;
  }
  std::map<std::pair<std::string, int>, Index> values;
  std::istringstream words(use.substr(use.rfind('\n')));
  std::pair<std::string, int> key;
  while (words >> key.first >> key.second) {
    words >> values[key];
  }
  Variant exact;
  for (const KernelConstant& constant : kernel.constants.all()) {
    const auto found = values.find({constant.name, static_cast<int>(constant.sort)});
    if (found == values.end()) {
      return std::nullopt;
    }
    if (constant.sort == KernelConstant::Sort::dtype && constant.variable != no_variable &&
        std::ranges::count(
            kernel.signature.variables[static_cast<std::size_t>(constant.variable)].dtypes,
            static_cast<DType>(found->second)) == 0) {
      return std::nullopt;
    }
    exact.push_back(found->second);
  }
  return exact;
}

}  // namespace

void check_variant(const KernelVariant& variant, const abi::Function& function) {
  try {
    check_native_types(variant.kernel->signature, *function.types, Side::function,
                       variant.kernel->constants.bindings_of(variant.constants));
  } catch (const SignatureMismatch& error) {
    throw BadFile(
        fmt::format("{} disagrees with its signature: {}", variant.describe(), error.what()));
  }
}

void Kernels::add(const FunctionTable::Entry& entry, int source) {
  kernels_.emplace(&entry, Kernel{entry, source});
}

void Kernels::add_prebuilt(const FunctionTable::Entry& entry,
                           const std::vector<Declaration>& variants) {
  Kernel kernel{entry, -1};
  for (const Declaration& declared : variants) {
    std::istringstream words(declared.signature);
    std::string name;
    words >> name;
    const Variant constants{std::istream_iterator<Index>(words), {}};
    if (name == entry.signature.name && constants.size() == entry.constants.all().size()) {
      check_variant({&entry, constants}, declared.function);
      kernel.variants[constants] = {declared.function};
    }
  }
  if (kernel.variants.empty()) {
    throw BadFile(
        fmt::format("{} is a kernel; give --module the source file, or make the library with "
                    "`callsign build`",
                    entry.signature.name));
  }
  kernels_.emplace(&entry, std::move(kernel));
}

Kernels::Choice Kernels::variant_for(const FunctionTable::Entry& entry, const Bindings& bindings,
                                     const List& arguments, wire::RunFacts& facts) {
  constexpr std::size_t most_remembered = 4096;
  Kernel& kernel = kernels_.at(&entry);
  const Variant exact = entry.constants.of_call(entry.signature, bindings, arguments);
  facts.kernel = wire::KernelOrigin::memory;
  auto found = kernel.served_by.find(exact);
  if (found == kernel.served_by.end()) {
    const Time start = Clock::now();
    const Loaded& loaded =
        kernel.source < 0 ? select(kernel, exact) : specialise(kernel, exact, facts);
    if (kernel.served_by.size() >= most_remembered) {
      kernel.served_by.clear();
    }
    found = kernel.served_by.emplace(exact, &loaded).first;
    facts.kernel_time = Clock::now() - start;
  }
  const Loaded& loaded = *found->second;
  if (!loaded.problem.empty()) {
    throw BadFile(loaded.problem);
  }
  const Time now = Clock::now();
  if (kernel.source < 0 || now < loaded.next_report_at) {
    return {loaded.function, ""};
  }
  loaded.next_report_at = now + std::chrono::minutes(1);
  return {loaded.function, describe_use(entry, loaded.constants, exact)};
}

void Kernels::check(const Words& variants_in_use) {
  // The node gives up on a load after bounds::load_time.
  const Time deadline = Clock::now() + bounds::load_time / 2;
  for (const std::string& use : variants_in_use) {
    for (auto& [entry, kernel] : kernels_) {
      const std::optional<Variant> exact = call_in(use, *entry);
      if (!exact || kernel.source < 0 || Clock::now() > deadline) {
        continue;
      }
      std::string problem;
      try {
        wire::RunFacts unused;
        problem = specialise(kernel, *exact, unused).problem;
      } catch (const Error& error) {
        problem = error.what();
      }
      if (!problem.empty()) {
        throw BadFile(fmt::format("the kernel {} was called in the last hour, and now {}",
                                  entry->signature.name, problem));
      }
    }
  }
}

/// Picks the prebuilt variant that fits the call with the fewest run-time dimensions.
const Kernels::Loaded& Kernels::select(const Kernel& kernel, const Variant& exact) {
  const KernelConstants& constants = kernel.entry.constants;
  std::multimap<std::ptrdiff_t, const Loaded*> by_looseness;
  for (const auto& [variant, loaded] : kernel.variants) {
    if (constants.serves(variant, exact)) {
      by_looseness.emplace(std::ranges::count(variant, detail::any_extent), &loaded);
    }
  }
  if (by_looseness.empty()) {
    std::vector<std::string> held;
    held.reserve(kernel.variants.size());
    for (const auto& [variant, loaded] : kernel.variants) {
      held.push_back(constants.describe(variant));
    }
    throw BadFile(fmt::format(
        "its library has no variant for {}; name those values to `callsign build`. It has:\n  {}",
        constants.describe(exact), abridge(join(held, "\n  "), 2 * kibibyte)));
  }
  return *by_looseness.begin()->second;
}

const Kernels::Loaded& Kernels::specialise(Kernel& kernel, const Variant& exact,
                                           wire::RunFacts& facts) {
  const FunctionTable::Entry& entry = kernel.entry;
  const ModuleCompiler compiler(setup_.modules[entry.module], kernel.source, setup_.cache);
  if (const auto found = kernel.variants.find(exact); found != kernel.variants.end()) {
    kernel.specialiser.note(exact);
    return found->second;
  }
  if (std::optional<std::string> library = compiler.cached({&entry, exact})) {
    kernel.specialiser.note(exact);
    return install(kernel, exact, {std::move(*library), false}, facts);
  }
  Variant wanted = kernel.specialiser.choose(
      exact, compiler.cache(), compiler.key_of("the variants of " + entry.signature.name));
  for (const std::size_t at : kernel.needed) {
    wanted[at] = exact[at];
  }
  if (const Loaded& loaded = load(kernel, compiler, wanted, facts); loaded.problem.empty()) {
    return loaded;
  }
  // The template may need some run-time dimensions as constants. Fix as few as will compile.
  Variant variant = exact;
  std::vector<std::size_t> needed;
  for (std::size_t at = 0; at < exact.size(); ++at) {
    variant[at] = wanted[at];
    if (variant[at] != exact[at] && !load(kernel, compiler, variant, facts).problem.empty()) {
      variant[at] = exact[at];
      needed.push_back(at);
    }
  }
  const Loaded& loaded = load(kernel, compiler, variant, facts);
  if (!loaded.problem.empty()) {
    return loaded;
  }
  for (const std::size_t at : needed) {
    kernel.needed.insert(at);
    fmt::print(stderr,
               "callsign: {} is compiled anew for each {}, since it doesn't compile with that as "
               "callsign::dynamic; declare the template's parameter as auto, and use extent()\n",
               entry.signature.name, entry.constants.all()[at].name);
  }
  return loaded;
}

const Kernels::Loaded& Kernels::load(Kernel& kernel, const ModuleCompiler& compiler,
                                     const Variant& variant, wire::RunFacts& facts) {
  if (const auto found = kernel.variants.find(variant); found != kernel.variants.end()) {
    return found->second;
  }
  const KernelVariant wanted{&kernel.entry, variant};
  std::erase_if(kernel.timed_out,
                [](const auto& entry) { return entry.second.first < Clock::now(); });
  if (const auto late = kernel.timed_out.find(variant); late != kernel.timed_out.end()) {
    throw BadFile(late->second.second);
  }
  DiskCache::Found library;
  try {
    library = compiler.variant(wanted);
  } catch (const CompilerLost& error) {
    throw TaskCrashed(fmt::format("cannot compile {}: {}", wanted.describe(), error.what()));
  } catch (const CompileTimeout& error) {
    const std::string problem =
        fmt::format("cannot compile {}: {}", wanted.describe(), error.what());
    kernel.timed_out[variant] = {
        Clock::now() + setup_.modules[kernel.entry.module].toolchain.time_limit, problem};
    throw BadFile(problem);
  } catch (const CompileError& error) {
    facts.kernel = wire::KernelOrigin::compiled;
    return note_failure(kernel, variant,
                        fmt::format("{} does not compile: {}", wanted.describe(), error.what()));
  }
  return install(kernel, variant, library, facts);
}

const Kernels::Loaded& Kernels::install(Kernel& kernel, const Variant& variant,
                                        const DiskCache::Found& library, wire::RunFacts& facts) {
  facts.kernel = std::min(
      facts.kernel, library.made_now ? wire::KernelOrigin::compiled : wire::KernelOrigin::disk);
  libraries_.push_back(os::sealed_segment("callsign-kernel", library.contents));
  try {
    const abi::Function function =
        host_.load_variants(os::path_of(libraries_.back().get())).at(0).function;
    check_variant({&kernel.entry, variant}, function);
    return kernel.variants[variant] = {function, "", variant};
  } catch (const BadFile& error) {
    return note_failure(kernel, variant, error.what());
  }
}

const Kernels::Loaded& Kernels::note_failure(Kernel& kernel, const Variant& variant,
                                             std::string problem) {
  ++failures_;
  return kernel.variants[variant] = {{}, std::move(problem)};
}

}  // namespace callsign::worker
