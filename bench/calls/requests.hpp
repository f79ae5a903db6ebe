// How subject.py talks to a program that it measures: a line of a word and whole numbers in, and a
// line of numbers out.
#pragma once

#include <cstdint>
#include <iostream>
#include <iterator>
#include <sstream>
#include <vector>

namespace bench {

using Numbers = std::vector<std::int64_t>;
using Figures = std::vector<double>;

/// Returns the program's exit status.
template <class Answer>
int serve_requests(const Answer& answer) try {
  std::cout.precision(9);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string workload;
    words >> workload;
    for (const double figure :
         answer(workload, Numbers(std::istream_iterator<std::int64_t>(words), {}))) {
      std::cout << figure << ' ';
    }
    std::cout << std::endl;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

inline void check(std::int64_t answer, std::int64_t expected) {
  if (answer != expected) {
    throw std::runtime_error("an answer was " + std::to_string(answer) + ", not " +
                             std::to_string(expected));
  }
}

}  // namespace bench
