#include "jit/generate.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>

namespace callsign::worker {
namespace {

constexpr std::array<const char*, dtype_count> element_types{"bool",
                                                             "::std::int8_t",
                                                             "::std::int16_t",
                                                             "::std::int32_t",
                                                             "::std::int64_t",
                                                             "::std::uint8_t",
                                                             "::std::uint16_t",
                                                             "::std::uint32_t",
                                                             "::std::uint64_t",
                                                             "::callsign::Float16",
                                                             "::callsign::BFloat16",
                                                             "float",
                                                             "double",
                                                             "::std::complex<float>",
                                                             "::std::complex<double>"};

std::string exports(std::string_view preamble, std::string_view declare) {
  return fmt::format(R"(
# 1 "<added by callsign>"
{}
extern "C" [[gnu::visibility("default")]] const unsigned callsign_abi_version = ::callsign::abi::version;
extern "C" [[gnu::visibility("default")]] void callsign_module(const ::callsign::abi::Host* host) {{
  ::callsign::detail::enter_module(host, {});
}}
)",
                     preamble, declare);
}

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

}  // namespace

std::string module_trailer() { return exports("", "callsign_declare<::callsign::Registry>"); }

KernelTemplate::KernelTemplate(const Signature& signature, std::string instance)
    : signature_(signature), instance_(std::move(instance)) {
  const auto end = instance_.end();
  for (auto at = std::find(instance_.begin(), end, '<');
       (at = std::find_if(at, end, is_word_letter)) != end;) {
    const auto word_end = std::find_if_not(at, end, is_word_letter);
    if (*(at - 1) != ':') {
      add_name(std::string(at, word_end));
    }
    at = word_end;
  }
}

void KernelTemplate::add_name(const std::string& word) {
  if (std::any_of(names_.begin(), names_.end(),
                  [&](const Name& name) { return name.text == word; })) {
    return;
  }
  if (const VariableIndex variable = signature_.find_variable(word); variable != no_variable) {
    const bool is_dimension =
        signature_.variables[static_cast<std::size_t>(variable)].dtypes.empty();
    names_.push_back({word, is_dimension ? Name::Sort::integer : Name::Sort::dtype, variable, 0});
  } else if (const Parameter* parameter = signature_.find_parameter(word)) {
    if (!parameter->is_static) {
      throw BadFile(fmt::format("{}\n  {} uses the parameter {}, so mark that one static",
                                signature_.text(), instance_, word));
    }
    const Name::Sort scalar =
        parameter->type.dtype == DType::boolean ? Name::Sort::boolean : Name::Sort::integer;
    names_.push_back({word, parameter->type.kind == Type::Kind::dtype ? Name::Sort::dtype : scalar,
                      no_variable,
                      static_cast<std::size_t>(parameter - signature_.parameters.data())});
  }
}

KernelTemplate::Variant KernelTemplate::variant_for(const Bindings& bindings,
                                                    const List& arguments) const {
  Variant variant;
  for (const Name& name : names_) {
    if (name.variable != no_variable) {
      // An unbound dimension is `dynamic`. An unbound dtype is the first that is allowed.
      const std::vector<DType>& dtypes =
          signature_.variables[static_cast<std::size_t>(name.variable)].dtypes;
      const Index bound = bindings.get(name.variable);
      variant.push_back(bound == Bindings::unbound && !dtypes.empty()
                            ? static_cast<Index>(dtypes.front())
                            : bound);
    } else if (name.sort == Name::Sort::dtype) {
      variant.push_back(static_cast<Index>(arguments[name.parameter].as<DType>()));
    } else if (name.sort == Name::Sort::boolean) {
      variant.push_back(arguments[name.parameter].as<bool>() ? 1 : 0);
    } else {
      variant.push_back(arguments[name.parameter].as<Index>());
    }
  }
  return variant;
}

Bindings KernelTemplate::bindings_of(const Variant& variant) const {
  Bindings bindings;
  for (std::size_t at = 0; at < names_.size(); ++at) {
    if (names_[at].variable != no_variable) {
      bindings.bind(names_[at].variable, variant[at]);
    }
  }
  return bindings;
}

std::string KernelTemplate::trailer(const Variant& variant) const {
  std::string lines = "namespace callsign_variant {\n";
  for (std::size_t at = 0; at < names_.size(); ++at) {
    const Index value = variant[at];
    if (names_[at].sort == Name::Sort::dtype) {
      lines += fmt::format("using {} = {};\n", names_[at].text,
                           element_types.at(static_cast<std::size_t>(value)));
    } else {
      // C++ has no literal for the lowest integer.
      const bool lowest = value == std::numeric_limits<Index>::min();
      lines += fmt::format("constexpr {} {} = {}{};\n",
                           names_[at].sort == Name::Sort::boolean ? "bool" : "::callsign::Index",
                           names_[at].text, lowest ? value + 1 : value, lowest ? " - 1" : "");
    }
  }
  lines += fmt::format(
      "static void callsign_add(::callsign::Registry& callsign_registry) {{ "
      "callsign_registry.add(\"\", {}); }}\n}}",
      instance_);
  return exports(lines, "callsign_variant::callsign_add");
}

std::string KernelTemplate::describe(const Variant& variant) const {
  std::vector<std::string> values;
  for (std::size_t at = 0; at < names_.size(); ++at) {
    std::string value = std::to_string(variant[at]);
    if (names_[at].sort == Name::Sort::dtype) {
      value = dtype_name(static_cast<DType>(variant[at]));
    } else if (names_[at].sort == Name::Sort::boolean) {
      value = variant[at] != 0 ? "true" : "false";
    }
    values.push_back(names_[at].text + " = " + value);
  }
  return values.empty() ? instance_ : instance_ + " with " + join(values);
}

}  // namespace callsign::worker
