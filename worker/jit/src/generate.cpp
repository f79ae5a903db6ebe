#include "jit/generate.hpp"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <limits>
#include <sstream>

namespace callsign::worker {
namespace {

using Sort = KernelConstant::Sort;

constexpr std::array<const char*, detail::dtype_count> element_types{"bool",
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

std::string define(const KernelConstant& constant, Index value) {
  if (constant.sort == Sort::dtype) {
    return fmt::format("using {} = {};\n", constant.name,
                       element_types.at(static_cast<std::size_t>(value)));
  }
  if (constant.sort == Sort::dimension && value == detail::any_extent) {
    return fmt::format("constexpr auto {} = ::callsign::dynamic;\n", constant.name);
  }
  // C++ has no literal for the lowest integer.
  const bool lowest = value == std::numeric_limits<Index>::min();
  return fmt::format("constexpr {} {} = {}{};\n",
                     constant.sort == Sort::boolean ? "bool" : "::callsign::Index", constant.name,
                     lowest ? value + 1 : value, lowest ? " - 1" : "");
}

constexpr const char* exported = R"(extern "C" [[gnu::visibility("default")]])";

std::string entry_point(std::string_view symbol, std::string_view declare) {
  return fmt::format(
      "{} void {}(const ::callsign::abi::Host* host) {{\n"
      "  ::callsign::detail::enter_module(host, {});\n"
      "}}\n",
      exported, symbol, declare);
}

/// The position of the last character of the string or character literal that opens at `start`.
std::size_t end_of_literal(std::string_view text, std::size_t start) {
  if (text[start] == '"' && text[start - 1] == 'R') {
    const std::string ending =
        fmt::format("){}\"", text.substr(start + 1, text.find('(', start) - start - 1));
    return std::min(text.find(ending, start), text.size()) + ending.size() - 1;
  }
  std::size_t at = start + 1;
  while (at < text.size() && text[at] != text[start]) {
    at += text[at] == '\\' ? 2U : 1U;
  }
  return at;
}

}  // namespace

bool does_more_than_register(std::string_view preprocessed) {
  const std::size_t start = preprocessed.rfind("callsign_declare(");
  // `head` and `body` omit white space, line markers, literals and the body's bracketed text.
  std::string head;
  std::string body;
  int depth = 0;
  for (std::size_t at = start; at < preprocessed.size(); ++at) {
    const char letter = preprocessed[at];
    const bool is_in_body = head.ends_with('{');
    if (letter == '#') {
      at = std::min(preprocessed.find('\n', at), preprocessed.size());
    } else if (letter == '"' || (letter == '\'' && std::isalnum(static_cast<unsigned char>(
                                                       preprocessed[at - 1])) == 0)) {
      at = end_of_literal(preprocessed, at);
    } else if (is_in_body && std::string_view("({[").find(letter) != std::string_view::npos) {
      body += depth++ == 0 ? "()" : "";
    } else if (is_in_body && std::string_view(")}]").find(letter) != std::string_view::npos) {
      if (--depth < 0) {
        break;
      }
    } else if (depth == 0 && std::isspace(static_cast<unsigned char>(letter)) == 0) {
      (is_in_body ? body : head) += letter;
    }
  }
  // The head ends in "(NAME)){".
  const std::size_t name = head.rfind('(') + 1;
  const std::string call = head.substr(name, head.find(')', name) - name) + ".add";
  std::istringstream statements(body);
  for (std::string statement; std::getline(statements, statement, ';');) {
    if (!statement.starts_with(call)) {
      return true;
    }
  }
  return depth >= 0;
}

std::string KernelVariant::name() const {
  std::string text = kernel->signature.name;
  for (const Index value : constants) {
    text += " " + std::to_string(value);
  }
  return text;
}

std::string KernelVariant::describe() const {
  return kernel->declaration.instance +
         (constants.empty() ? "" : " with " + kernel->constants.describe(constants));
}

std::string trailer_for(ModuleBody body, const std::vector<KernelVariant>& variants) {
  std::string text = fmt::format(
      "\n# 1 \"<added by callsign>\"\n"
      "{} const unsigned callsign_abi_version = ::callsign::abi::version;\n",
      exported);
  if (body == ModuleBody::registers) {
    text += entry_point("callsign_module", "callsign_declare<::callsign::Registry>");
  }
  std::string calls =
      body == ModuleBody::only_sets_up
          ? "::callsign::detail::set_up_only(callsign_declare<::callsign::Registry>); "
          : "";
  for (std::size_t number = 0; number < variants.size(); ++number) {
    const KernelVariant& variant = variants[number];
    text += fmt::format("namespace callsign_variant_{} {{\n", number);
    for (std::size_t at = 0; at < variant.constants.size(); ++at) {
      text += define(variant.kernel->constants.all()[at], variant.constants[at]);
    }
    text += fmt::format(
        "static void callsign_add(::callsign::Registry& callsign_registry) {{\n"
        "  callsign_registry.add(\"{}\", {});\n"
        "}}\n"
        "}}\n",
        variant.name(), variant.kernel->declaration.instance);
    calls += fmt::format("callsign_variant_{}::callsign_add(all); ", number);
  }
  if (!variants.empty()) {
    text += entry_point("callsign_variants", "[](::callsign::Registry& all) { " + calls + "}");
  }
  return text;
}

}  // namespace callsign::worker
