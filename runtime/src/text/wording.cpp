#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <utility>

namespace callsign {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [](char x, char y) {
    return std::tolower(static_cast<unsigned char>(x)) ==
           std::tolower(static_cast<unsigned char>(y));
  };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({above[j] + (same(a[i], b[j]) ? 0 : 1), above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && same(a[i], b[j - 1]) && same(a[i - 1], b[j])) {
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
      }
    }
  }
  return row.back();
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    text += &item == items.data() ? "" : separator;
    text += item;
  }
  return text;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string suggestion(std::string_view wrong, const std::vector<std::string>& candidates) {
  constexpr std::size_t longest_name = 256;
  constexpr std::size_t most_shown = 3;
  wrong = wrong.substr(0, longest_name);
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const std::string& candidate : candidates) {
    const bool contains = wrong.size() > 2 && candidate.find(wrong) != std::string::npos;
    const std::size_t distance = contains ? 1 : edit_distance(wrong, candidate);
    if (distance <= std::max<std::size_t>(2, wrong.size() / 4) &&
        distance < std::max<std::size_t>(2, wrong.size())) {
      ranked.emplace_back(distance, candidate);
    }
  }
  std::ranges::sort(ranked);
  std::vector<std::string> near;
  for (const auto& [distance, name] : ranked) {
    if (near.size() < most_shown && distance == ranked.front().first) {
      near.push_back(name);
    }
  }
  return near.empty() ? "" : "; did you mean " + join(near, " or ") + "?";
}

std::string abridge(std::string text, std::size_t max_bytes) {
  constexpr std::string_view mark = " [...] ";
  if (text.size() > max_bytes) {
    const std::size_t side = (max_bytes - mark.size()) / 2;
    text.replace(side, text.size() - 2 * side, mark);
  }
  return text;
}

std::string describe(const Error& error) {
  return fmt::format("{}: {}", error.name(), error.what());
}

std::string mark_lines(std::string_view mark, std::string_view lines) {
  std::string marked;
  for_each_line(lines, [&](std::string_view line) { marked.append(mark).append(line); });
  return marked;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  return first == std::string_view::npos
             ? ""
             : text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string describe_bytes(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024; ++unit) {
    amount /= 1024;
  }
  return fmt::format("{:.4g} {}", amount, units.at(unit));
}

std::string describe_time(std::time_t time) {
  std::tm local{};
  std::array<char, 64> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%F %T", ::localtime_r(&time, &local))};
}

std::string describe_duration(Duration duration) {
  return fmt::format("{:g} s", std::chrono::duration<double>(duration).count());
}

}  // namespace callsign
