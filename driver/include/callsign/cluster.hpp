// The header for drivers.
#pragma once

#include <callsign/future.hpp>
#include <callsign/options.hpp>
#include <callsign/value.hpp>

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace callsign {

struct WorkerInfo {
  std::string address;
  /// Why the driver can't use it. If so, the rest may be empty.
  std::string problem{};
  std::string id{};
  std::string host{};
  int pid = 0;
  int cpus = 0;
  /// These four are at most about a second old.
  int busy_cpus = 0;
  int queued = 0;
  int drivers = 0;
  std::uint64_t finished = 0;
};

/// One signature and build of a function.
struct FunctionInfo {
  std::string name;
  std::string signature;
  std::string signature_fingerprint;
  std::string build;
  std::string module;
  bool is_kernel = false;
  std::vector<std::string> workers{};  ///< Their ids.
};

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

template <class Form>
class Function;

namespace detail {

struct PinnedFunction;

template <class... Items>
Arguments gather(Items&&... items) {
  Arguments arguments;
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
  return arguments;
}

/// Calls `submit` on each row of the ranges, and returns the results in order.
template <class Result, class Submit, class... Ranges>
auto map_in_order(const Submit& submit, const Ranges&... ranges) {
  static_assert(sizeof...(Ranges) > 0, "map takes one range for each argument");
  constexpr std::size_t max_unread = 65536;
  std::deque<Future<Result>> futures;
  std::vector<std::conditional_t<std::is_void_v<Result>, char, Result>> results;
  const auto collect = [&](std::size_t leave) {
    for (; futures.size() > leave; futures.pop_front()) {
      if constexpr (std::is_void_v<Result>) {
        futures.front().get();
      } else {
        results.push_back(futures.front().get());
      }
    }
  };
  try {
    [&](auto... at) {
      for (; ((at != std::end(ranges)) && ...); (++at, ...)) {
        futures.push_back(submit(*at...));
        collect(max_unread);
      }
      if (((at != std::end(ranges)) || ...)) {
        throw SignatureMismatch("the ranges given to map differ in length");
      }
    }(std::begin(ranges)...);
    collect(0);
  } catch (...) {
    for (const Future<Result>& future : futures) {
      future.cancel();
    }
    throw;
  }
  if constexpr (!std::is_void_v<Result>) {
    return results;
  }
}

}  // namespace detail

/// A connection to workers. Copies share it, and any thread may use them. When the last copy or
/// Function goes, it closes.
class Cluster {
 public:
  /// Starts private workers on this host, which stop when the cluster closes or the program dies.
  static Cluster local(const LocalOptions& options);
  /// Connects to a running cluster, by name or, with a slash, by directory. Throws Unreachable or
  /// Unauthorized unless a worker answers. Workers that join later are used too.
  static Cluster connect(const std::string& name = "default", const ConnectOptions& options = {});

  /// The same cluster, with these options changed for the calls made through it.
  Cluster options(const CallOptions& options) const;

  /// Calls a function with arguments by position, then any `keyword(name, value)`. An unknown name
  /// or a wrong argument throws here, before anything is sent.
  template <class... Items>
  Future<Value> submit(std::string_view name, Items&&... items) const {
    return submit_with(name, detail::gather(std::forward<Items>(items)...));
  }

  Future<Value> submit_with(std::string_view name, Arguments arguments) const;

  /// One call for each row of the ranges; the results are in order. The first error cancels the
  /// rest, and is thrown.
  template <class... Ranges>
  std::vector<Value> map(std::string_view name, const Ranges&... ranges) const {
    return detail::map_in_order<Value>([&](const auto&... row) { return submit(name, row...); },
                                       ranges...);
  }

  /// A typed handle, such as `function<double(Tensor)>("stats.mean")`. The types are checked here.
  /// Parameters with defaults may be left off the end.
  template <class Form>
  Function<Form> function(std::string_view name) const {
    return {*this, pin(name, Function<Form>::types)};
  }

  std::vector<WorkerInfo> workers() const;
  std::vector<FunctionInfo> functions() const;

  /// Moves every connected worker, and calls made by name from now on, to the code now on the
  /// workers' disks. Earlier calls and Function handles, and other drivers, keep their build.
  /// Throws BadFile if the code doesn't load on some worker, which then keeps serving the old.
  void reload() const;

  /// Cancels what is unfinished, and stops private workers.
  void close() const;

 private:
  template <class Form>
  friend class Function;
  friend class detail::Core;

  explicit Cluster(std::shared_ptr<detail::Core> core) : core_(std::move(core)) {}
  const detail::PinnedFunction& pin(std::string_view name, const detail::NativeType& types) const;
  detail::AnyFuture send(const detail::PinnedFunction& function, Arguments arguments) const;

  std::shared_ptr<detail::Core> core_;
  CallOptions options_;
};

template <class Result, class... Parameters>
class Function<Result(Parameters...)> {
 public:
  Future<Result> submit(const Parameters&... arguments) const {
    return Future<Result>::of_task(cluster_.send(*function_, detail::gather(arguments...)));
  }

  Result operator()(const Parameters&... arguments) const { return submit(arguments...).get(); }

  /// As Cluster::map, with one range for each parameter.
  template <class... Ranges>
  auto map(const Ranges&... ranges) const {
    return detail::map_in_order<Result>([this](const auto&... row) { return submit(row...); },
                                        ranges...);
  }

 private:
  friend class Cluster;
  static constexpr const detail::NativeType& types = detail::native_function<Result, Parameters...>;

  Function(Cluster cluster, const detail::PinnedFunction& function)
      : cluster_(std::move(cluster)), function_(&function) {}

  Cluster cluster_;
  const detail::PinnedFunction* function_;
};

}  // namespace callsign
