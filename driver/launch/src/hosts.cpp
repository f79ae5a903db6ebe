#include "hosts.hpp"

#include "bounds.hpp"
#include "text/encoding.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

namespace callsign::driver {
namespace {

void require_few(std::size_t count) {
  if (count > bounds::max_launched_workers) {
    throw BadOption(fmt::format("that is more than {} hosts", bounds::max_launched_workers));
  }
}

/// Splits `text` at the separators that are outside brackets.
Words split_entries(std::string_view text, std::string_view separators) {
  Words entries(1);
  bool in_brackets = false;
  for (const char letter : text) {
    in_brackets = letter == '[' || (in_brackets && letter != ']');
    if (!in_brackets && separators.find(letter) != std::string_view::npos) {
      entries.emplace_back();
    } else {
      entries.back() += letter;
    }
  }
  std::erase(entries, "");
  return entries;
}

/// "08-10,12" gives 08, 09, 10 and 12.
Words numbers_in(std::string_view ranges) {
  Words numbers;
  for (const std::string& range : split_entries(ranges, ", ")) {
    const auto number = [&](const std::string& digits) {
      std::uint32_t value = 0;
      if (!read_number(digits, value)) {
        throw BadOption(fmt::format("[{}] is not a range; write node[01-16,20]", ranges));
      }
      return std::uint64_t{value};
    };
    const std::string first = range.substr(0, range.find('-'));
    const std::uint64_t last = number(range.substr(range.find('-') + 1));
    if (last < number(first)) {
      throw BadOption(fmt::format("the range {} runs backwards", range));
    }
    require_few(numbers.size() + last - number(first) + 1);
    for (std::uint64_t value = number(first); value <= last; ++value) {
      numbers.push_back(fmt::format("{:0{}}", value, first.size()));
    }
  }
  if (numbers.empty()) {
    throw BadOption("[] is not a range; write node[01-16,20]");
  }
  return numbers;
}

void expand(const std::string& entry, Words& hosts) {
  const std::size_t open = entry.find('[');
  const std::size_t close = entry.find(']', open);
  if (close != std::string::npos) {
    const std::string inside = entry.substr(open + 1, close - open - 1);
    // Brackets around an IPv6 address are dropped, since ssh doesn't accept them.
    for (const std::string& number :
         inside.find(':') != std::string::npos ? Words{inside} : numbers_in(inside)) {
      expand(entry.substr(0, open) + number + entry.substr(close + 1), hosts);
    }
    return;
  }
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(".-_@:%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (entry.starts_with('-') || !std::ranges::all_of(entry, fits)) {
    throw BadOption(fmt::format("'{}' is not a host{}", entry,
                                entry.find('/') != std::string::npos ? ", nor a file" : ""));
  }
  if (std::ranges::count(entry, ':') == 1) {
    throw BadOption(fmt::format(
        "'{}' is not a host; give a port in your SSH config, or with --ssh-command 'ssh -p PORT'",
        entry));
  }
  hosts.push_back(entry);
  require_few(hosts.size());
}

void add_entries(const Words& entries, Words& hosts) {
  Words expanded;
  for (const std::string& entry : entries) {
    expand(abridge(entry, kibibyte), expanded);
  }
  for (const std::string& host : expanded) {
    // Search backwards: PBS repeats a host for each CPU, so a duplicate is usually the last entry.
    if (std::find(hosts.rbegin(), hosts.rend(), host) == hosts.rend()) {
      hosts.push_back(host);
    }
  }
  require_few(hosts.size());
}

}  // namespace

Words expand_hosts(const std::string& text) {
  Words hosts;
  if (std::error_code ignored;
      !std::filesystem::exists(text, ignored) || std::filesystem::is_directory(text, ignored)) {
    add_entries(split_entries(text, ", \t\n"), hosts);
  } else {
    std::istringstream lines(with_line_feeds(read_text_file(text, mebibyte)));
    std::size_t number = 0;
    for (std::string line; std::getline(lines, line);) {
      ++number;
      Words entries = split_entries(line.substr(0, line.find('#')), ", \t");
      // Skip settings such as MPI's slots=4.
      std::erase_if(entries, [](const std::string& word) { return word.find('=') != word.npos; });
      try {
        add_entries(entries, hosts);
      } catch (const BadOption& error) {
        throw BadFile(fmt::format("{}, line {}: {}", text, number, error.what()));
      }
    }
  }
  if (hosts.empty()) {
    throw BadOption(fmt::format("'{}' names no host", text));
  }
  return hosts;
}

}  // namespace callsign::driver
