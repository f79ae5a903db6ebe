#include "tally.hpp"

#include <callsign/convert.hpp>

#include <cmath>
#include <numeric>

namespace callsign {
namespace {

constexpr std::pair<const char*, std::uint64_t Tally::*> counts[] = {
    {"succeeded", &Tally::succeeded},
    {"failed", &Tally::failed},
    {"compiled", &Tally::compiled},
    {"loaded", &Tally::loaded}};
constexpr std::pair<const char*, Histogram Tally::*> histograms[] = {{"run", &Tally::run},
                                                                     {"latency", &Tally::latency}};

}  // namespace

double Histogram::upper_seconds(std::size_t bucket) {
  return std::ldexp(1e-6, static_cast<int>(bucket));
}

std::uint64_t Histogram::count() const { return std::reduce(buckets.begin(), buckets.end()); }

double Histogram::quantile(double share) const {
  double rank = share * static_cast<double>(count());
  for (std::size_t at = 0; at < buckets.size(); ++at) {
    const auto here = static_cast<double>(buckets[at]);
    if (here > 0 && rank <= here) {
      return upper_seconds(at) * std::exp2(rank / here - 1);
    }
    rank -= here;
  }
  return 0;
}

Dict Tally::as_dict() const {
  Dict dict;
  for (const auto& [name, member] : counts) {
    dict.set(name, this->*member);
  }
  for (const auto& [name, member] : histograms) {
    const auto& [buckets, seconds] = this->*member;
    dict.set(name, Dict{{"buckets", List(buckets.begin(), buckets.end())}, {"seconds", seconds}});
  }
  return dict;
}

Tally Tally::from(const Value& dict) {
  Tally tally;
  for (const auto& [name, member] : counts) {
    tally.*member = dict.at(name).as<std::uint64_t>();
  }
  for (const auto& [name, member] : histograms) {
    auto& [buckets, seconds] = tally.*member;
    const auto given = dict.at(name).at("buckets").as<std::vector<std::uint64_t>>();
    std::copy_n(given.begin(), std::min(given.size(), buckets.size()), buckets.begin());
    seconds = dict.at(name).at("seconds").as<double>();
  }
  return tally;
}

void Tally::add(const Tally& other, int sign) {
  const auto factor = static_cast<std::uint64_t>(sign);
  for (const auto& [name, member] : counts) {
    this->*member += factor * (other.*member);
  }
  for (const auto& [name, member] : histograms) {
    auto& [buckets, seconds] = this->*member;
    for (std::size_t at = 0; at < buckets.size(); ++at) {
      buckets[at] += factor * (other.*member).buckets[at];
    }
    seconds += sign * (other.*member).seconds;
  }
}

}  // namespace callsign
