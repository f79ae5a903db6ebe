#include "jit/compile_flags.hpp"

#include "text/encoding.hpp"
#include "text/wording.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace callsign::worker {
namespace {

namespace fs = std::filesystem;

enum class Takes { header_path, macro, library_path, library, for_linker, for_compiler };

/// The flags whose value may be the next word.
constexpr std::array<std::pair<std::string_view, Takes>, 21> valued_flags{{
    {"-I", Takes::header_path},
    {"-isystem", Takes::header_path},
    {"-iquote", Takes::header_path},
    {"-idirafter", Takes::header_path},
    {"-include", Takes::header_path},
    {"-imacros", Takes::header_path},
    {"-D", Takes::macro},
    {"-U", Takes::macro},
    {"-L", Takes::library_path},
    {"-l", Takes::library},
    {"-Xlinker", Takes::for_linker},
    {"--param", Takes::for_compiler},
    {"-mllvm", Takes::for_compiler},
    {"-target", Takes::for_compiler},
    {"-Xcompiler", Takes::for_compiler},
    {"-Xptxas", Takes::for_compiler},
    {"-arch", Takes::for_compiler},
    {"-code", Takes::for_compiler},
    {"-gencode", Takes::for_compiler},
    {"-ccbin", Takes::for_compiler},
    {"-maxrregcount", Takes::for_compiler},
}};

std::string absolute_from(const fs::path& base, const std::string& path) {
  return fs::absolute(base / path).lexically_normal();
}

bool is_link_flag(std::string_view word) {
  return word.starts_with("-static-lib") || word.starts_with("-fuse-ld=");
}

/// Accepts only libraries: a cache key can't cover another source's includes or a file of flags.
std::string library_file(const std::string& word, const fs::path& base) {
  const std::string name = fs::path(word).filename();
  if (!name.ends_with(".a") && !name.ends_with(".o") && !name.ends_with(".so") &&
      name.find(".so.") == std::string::npos) {
    throw BadOption(
        fmt::format("'{}' is neither a flag nor a library (.a, .so or .o); to add a source file, "
                    "#include it, and put quotes around a path that has spaces",
                    word));
  }
  return absolute_from(base, word);
}

/// Takes libraries out of -Wl and -Xlinker, where the cache key would miss them.
Words with_libraries_bare(const Words& words, const fs::path& base) {
  Words bare;
  const auto add = [&](const std::string& word) {
    std::error_code ignored;
    const bool is_library =
        (word.size() > 2 && (word.starts_with("-l") || word.starts_with("-L"))) ||
        ((word.ends_with(".a") || word.ends_with(".o")) && fs::exists(base / word, ignored));
    bare = bare + (is_library ? Words{word} : Words{"-Xlinker", word});
  };
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (word->starts_with("-Wl,")) {
      std::istringstream parts(word->substr(4));
      for (std::string part; std::getline(parts, part, ',');) {
        add(part);
      }
    } else if (*word == "-Xlinker" && word + 1 != words.end()) {
      add(*++word);
    } else {
      bare.push_back(*word);
    }
  }
  return bare;
}

}  // namespace

Words flags_named_in(std::string_view source) {
  constexpr std::string_view mark = "callsign:";
  Words flags;
  std::istringstream lines(
      with_line_feeds(source.substr(source.starts_with(byte_order_mark) ? 3 : 0)));
  for (std::string line; std::getline(lines, line);) {
    const std::string_view text = trim(line);
    const std::string_view comment = text.starts_with("//") ? trim(text.substr(2)) : "";
    // A comment may well start with a name such as callsign::sum.
    if (comment.starts_with(mark) && !comment.starts_with("callsign::")) {
      const Words words = split_words(comment.substr(mark.size()));
      flags.insert(flags.end(), words.begin(), words.end());
    }
  }
  return flags;
}

void CompileFlags::add(const Words& words, const fs::path& base, bool preprocessor_runs_there) {
  const Words bare = with_libraries_bare(words, base);
  for (auto word = bare.begin(); word != bare.end(); ++word) {
    const auto* known = std::ranges::find_if(
        valued_flags, [&](const auto& flag) { return word->starts_with(flag.first); });
    if (!word->starts_with('-')) {
      link.push_back(library_file(*word, base));
      continue;
    }
    if (known == valued_flags.end() ||
        (known->second == Takes::for_compiler && *word != known->first)) {
      (is_link_flag(*word) ? link : compile).push_back(*word);
      continue;
    }
    const std::string flag(known->first);
    if (*word == flag && word + 1 == bare.end()) {
      throw BadOption(fmt::format("the compiler flag {} needs a value", flag));
    }
    const std::string value = *word == flag ? *++word : word->substr(flag.size());
    switch (known->second) {
      case Takes::header_path:
        preprocess.insert(preprocess.end(),
                          {flag, preprocessor_runs_there ? value : absolute_from(base, value)});
        break;
      case Takes::macro:
        preprocess.push_back(flag + value);
        break;
      case Takes::library_path:
        link.push_back(flag + absolute_from(base, value));
        break;
      case Takes::library:
        link.push_back(flag + value);
        break;
      case Takes::for_linker:
        link.insert(link.end(), {flag, value});
        break;
      case Takes::for_compiler:
        compile.insert(compile.end(), {flag, value});
        break;
    }
  }
}

}  // namespace callsign::worker
