// How C++ arguments become a call, or the rows of a map. Drivers and nested tasks both use this.
#pragma once

#include <callsign/value.hpp>

#include <deque>
#include <string>
#include <vector>

namespace callsign {

/// An argument passed by name.
struct Keyword {
  std::string name;
  Value value;
};

template <class T>
Keyword keyword(std::string name, T&& value) {
  return {std::move(name), to_value(std::forward<T>(value))};
}

struct Arguments {
  List positional{};
  std::vector<Keyword> keywords{};
};

namespace detail {

/// Adds to `arguments`, which must be empty.
template <class... Items>
void gather_into(Arguments& arguments, Items&&... items) {
  arguments.positional.reserve(sizeof...(Items));
  [[maybe_unused]] const auto add = [&]<class Item>(Item&& item) {
    if constexpr (std::is_same_v<std::remove_cvref_t<Item>, Keyword>) {
      arguments.keywords.push_back(std::forward<Item>(item));
    } else if (arguments.keywords.empty()) {
      arguments.positional.push_back(to_value(std::forward<Item>(item)));
    } else {
      throw SignatureMismatch("an argument by position follows one by name");
    }
  };
  (add(std::forward<Items>(items)), ...);
}

template <class... Items>
Arguments gather(Items&&... items) {
  Arguments arguments;
  gather_into(arguments, std::forward<Items>(items)...);
  return arguments;
}

/// A Ref, a future or an actor.
template <class T>
concept Reference = std::is_same_v<T, Ref> || requires {
  typename T::IsHandle;
};

/// An argument that `map` passes unchanged to every call, instead of iterating over it.
template <class T>
concept Fixed = Reference<T> || std::is_same_v<T, Keyword>;

/// Iterates over a range. The specialisation for a Fixed argument yields it forever.
template <class Range>
struct Cursor {
  const Range& range;
  decltype(std::begin(std::declval<const Range&>())) at = std::begin(range);

  bool has_more() const { return at != std::end(range); }
  decltype(auto) get() const { return *at; }
  void step() { ++at; }
};

template <Fixed Item>
struct Cursor<Item> {
  const Item& item;

  bool has_more() const { return true; }
  const Item& get() const { return item; }
  void step() {}
};

/// Runs `action`. If that throws one of our errors, throws it again with the row's number.
template <class Action>
auto naming_row(std::size_t row, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    raise(error.kind(),
          error.what() + ("\nin row " + std::to_string(row) + " of the map, counting from 0"));
  }
}

/// How many rows of a map may be submitted and not yet read.
inline constexpr std::size_t max_unread_rows = 65536;

/// Calls `visit` with a Cursor for each range, at each row.
template <class Visit, class... Ranges>
void visit_rows(const Visit& visit, const Ranges&... ranges) {
  static_assert((!Fixed<Ranges> || ...), "map takes a range for each argument that varies");
  [&](Cursor<Ranges>... at) {
    for (; (at.has_more() && ...); (at.step(), ...)) {
      visit(at...);
    }
    if (((!Fixed<Ranges> && at.has_more()) || ...)) {
      throw SignatureMismatch("the ranges given to map differ in length");
    }
  }(Cursor<Ranges>{ranges}...);
}

/// Calls `submit` on each row of the ranges, and gives the futures to `take` in order.
template <class Future, class Submit, class Take, class... Ranges>
void for_each_row(const Submit& submit, const Take& take, const Ranges&... ranges) {
  std::deque<Future> futures;
  std::size_t taken = 0;
  const auto collect = [&](std::size_t leave) {
    for (; futures.size() > leave || (!futures.empty() && futures.front().done());
         futures.pop_front()) {
      naming_row(taken++, [&] { take(futures.front()); });
    }
  };
  try {
    visit_rows(
        [&](const auto&... at) {
          futures.push_back(
              naming_row(taken + futures.size(), [&] { return submit(at.get()...); }));
          collect(max_unread_rows);
        },
        ranges...);
    collect(0);
  } catch (...) {
    for (const Future& future : futures) {
      future.cancel();
    }
    throw;
  }
}

template <class Future, class Submit, class... Ranges>
auto map_in_order(const Submit& submit, const Ranges&... ranges) {
  using Result = decltype(std::declval<Future>().get());
  if constexpr (std::is_void_v<Result>) {
    for_each_row<Future>(
        submit, [](const Future& future) { future.get(); }, ranges...);
  } else {
    std::vector<Result> results;
    for_each_row<Future>(
        submit, [&](const Future& future) { results.push_back(future.get()); }, ranges...);
    return results;
  }
}

template <class Future, class Submit, class... Ranges>
std::vector<Future> try_each_row(const Submit& submit, const Ranges&... ranges) {
  std::vector<Future> done;
  for_each_row<Future>(
      submit, [&](const Future& future) { done.emplace_back(future).wait(); }, ranges...);
  return done;
}

}  // namespace detail
}  // namespace callsign
