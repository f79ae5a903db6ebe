// How a driver's `map` submits its rows and collects their results.
#pragma once

#include <callsign/arguments.hpp>

#include <functional>
#include <memory>

namespace callsign {

class Cluster;

namespace driver {
class RowMap;
}

namespace detail {

struct PinnedFunction;

/// One map in progress. Destroying it cancels the rows that are left.
class MapCalls {
 public:
  /// `take` gets each result, in order. `is_at_hand` says that no row takes long to come.
  MapCalls(const Cluster& cluster, const PinnedFunction& function, bool is_at_hand,
           std::function<void(const Value&)> take);
  MapCalls(const MapCalls&) = delete;
  MapCalls& operator=(const MapCalls&) = delete;
  ~MapCalls();

  /// `fill` puts the row's arguments into an empty Arguments.
  template <class Fill>
  void add(const Fill& fill) {
    naming_row(added_++, [&] {
      fill(row_);
      submit_row();
    });
    collect_some();
  }
  void finish() { collect(0); }

 private:
  void submit_row();
  void collect_some();
  /// Takes the results that are there, and waits until at most `leave` rows are unread.
  void collect(std::size_t leave);

  std::unique_ptr<driver::RowMap> rows_;
  std::function<void(const Value&)> take_;
  Arguments row_;
  std::size_t added_ = 0;
  bool is_at_hand_;
};

template <class Range>
concept AtHand = Fixed<Range> || requires(const Range& range) {
  std::data(range);
};

/// `fill` takes an empty Arguments and the items of a row.
template <class Result, class Fill, class... Ranges>
auto map_rows(const Cluster& cluster, const PinnedFunction& function, const Fill& fill,
              const Ranges&... ranges) {
  const auto run = [&](std::function<void(const Value&)> take) {
    MapCalls calls(cluster, function, (AtHand<Ranges> && ...), std::move(take));
    visit_rows(
        [&](const auto&... at) { calls.add([&](Arguments& row) { fill(row, at.get()...); }); },
        ranges...);
    calls.finish();
  };
  if constexpr (std::is_void_v<Result>) {
    run([](const Value& /*result*/) {});
  } else {
    std::vector<Result> results;
    run([&](const Value& result) { results.push_back(result.template as<Result>()); });
    return results;
  }
}

}  // namespace detail
}  // namespace callsign
