// What a running function can ask of its executor. All of it also works outside a task, so that
// functions can be called directly. kernel.hpp includes this.
#pragma once

#include <callsign/bridge.hpp>

#include <exception>

namespace callsign {
namespace detail {

/// Set when an executor loads the module. An executor runs one task at a time.
inline const abi::Host* host = nullptr;

struct HandedBack {};

[[gnu::noinline]] inline void allocate(DType dtype, std::uint32_t rank, const Index* shape,
                                       abi::Tensor& tensor) {
  if (host != nullptr) {
    if (!host->allocate(host->self, dtype, rank, shape, &tensor)) {
      refuse("cannot allocate an Array: an extent is negative, or memory has run out");
    }
    return;
  }
  std::size_t bytes = dtype_size(dtype);
  for (std::uint32_t axis = 0; axis < rank; ++axis) {
    bytes *= static_cast<std::size_t>(shape[axis]);
  }
  void* data = ::operator new (bytes, std::align_val_t{64});
  tensor = {data, nullptr, rank, dtype, data, nullptr, [](void* memory) {
              ::operator delete (memory, std::align_val_t{64});
            }};
}

/// The memory of an array. It is not a template, so a kernel compiles it once for all its shapes.
class Allocation {
 public:
  Allocation(DType dtype, std::uint32_t rank, const Index* shape) {
    allocate(dtype, rank, shape, tensor_);
  }
  Allocation(Allocation&& other) noexcept : tensor_(other.tensor_) {
    other.tensor_.owner = nullptr;
  }
  Allocation& operator=(Allocation&& other) noexcept {
    if (this != &other) {
      release();
      tensor_ = other.tensor_;
      other.tensor_.owner = nullptr;
    }
    return *this;
  }
  ~Allocation() { release(); }

  const abi::Tensor& tensor() const { return tensor_; }

 private:
  [[gnu::noinline]] void release() const noexcept {
    if (tensor_.owner != nullptr) {
      tensor_.release(tensor_.owner);
    }
  }

  abi::Tensor tensor_;
};

}  // namespace detail

/// A new tensor. Returning one as a result doesn't copy it.
template <class T, auto... Extents>
class ShapedArray : public Shaped<T, Extents...> {
  using Base = Shaped<T, Extents...>;

 public:
  /// Fills the array with zeros. Takes one size for each extent, or none if they are all constant.
  template <detail::Integer... Sizes>
  explicit ShapedArray(Sizes... sizes) : ShapedArray(Base(nullptr, sizes...)) {
    __builtin_memset(static_cast<void*>(this->data()), 0,
                     static_cast<std::size_t>(this->size()) * sizeof(T));
  }

  /// Like the constructor, but skips zeroing, for a caller that will write every element.
  template <detail::Integer... Sizes>
  static ShapedArray uninitialized(Sizes... sizes) {
    return ShapedArray(Base(nullptr, sizes...));
  }

 private:
  friend struct detail::Bridge<ShapedArray>;
  template <class Other, auto... Others>
  friend ShapedArray<std::remove_const_t<Other>, Others...> uninitialized_like(
      const Shaped<Other, Others...>& model);

  explicit ShapedArray(const Base& form)
      : Base(form), memory_(dtype_of<T>, Base::rank, form.shape()) {
    this->data_ = static_cast<T*>(__builtin_assume_aligned(memory_.tensor().data, 64));
  }

  detail::Allocation memory_;
};

/// A ShapedArray whose extents are all given at run time.
template <class T, int Rank>
using Array = typename detail::AllDynamic<ShapedArray, T, Rank>::Type;

/// A new tensor of the same dtype and shape, for a caller that will write every element.
template <class T, auto... Extents>
ShapedArray<std::remove_const_t<T>, Extents...> uninitialized_like(
    const Shaped<T, Extents...>& model) {
  using Element = std::remove_const_t<T>;
  return ShapedArray<Element, Extents...>(Shaped<Element, Extents...>(nullptr, model.shape()));
}

/// Copies into a new array. Arrays are move-only, so that none is copied by accident.
template <class T, auto... Extents>
auto copy_of(const Shaped<T, Extents...>& elements) {
  auto copy = uninitialized_like(elements);
  if (copy.size() > 0) {
    __builtin_memcpy(copy.data(), elements.data(),
                     static_cast<std::size_t>(copy.size()) * sizeof(T));
  }
  return copy;
}

namespace detail {

template <class T, auto... Extents>
struct Native<ShapedArray<T, Extents...>> : Native<Shaped<T, Extents...>> {};

template <class T, auto... Extents>
struct Bridge<ShapedArray<T, Extents...>> {
  static abi::Value to(const ShapedArray<T, Extents...>& array, Scratch& scratch) {
    abi::Tensor lent = array.memory_.tensor();
    lent.shape = array.shape();
    return abi_tensor(lent, scratch);
  }
};

template <class T>
struct Restore {
  static_assert(sizeof(T) == 0, "restore gives a std::optional, so include <callsign/module.hpp>");
};

template <class T>
struct ClusterOf {
  static_assert(sizeof(T) == 0, "for a task's cluster, include <callsign/nested.hpp>");
};

}  // namespace detail

/// Calls `body(begin, end)` on ranges that cover 0 to `count`, on as many threads as the task has
/// CPUs. A range is split only while it is longer than `grain`. Rethrows the first exception.
template <class Body>
void parallel_for(Index count, const Body& body, Index grain = 1) {
  struct State {
    const Body& body;
    std::exception_ptr error;
    bool failed;
  } state{body, nullptr, false};

  const auto run = [](void* opaque, Index begin, Index end) {
    auto& shared = *static_cast<State*>(opaque);
    try {
      if (!__atomic_load_n(&shared.failed, __ATOMIC_RELAXED)) {
        shared.body(begin, end);
      }
    } catch (...) {
      if (!__atomic_exchange_n(&shared.failed, true, __ATOMIC_RELAXED)) {
        shared.error = std::current_exception();
      }
    }
  };
  if (count > 0 && detail::host != nullptr) {
    detail::host->parallel_for(detail::host->self, count, grain, run, &state);
  } else if (count > 0) {
    run(&state, 0, count);
  }
  if (state.error) {
    std::rethrow_exception(state.error);
  }
}

/// A name and a number, for Context::report.
using Metric = abi::Metric;

/// The running task. A thread can report, checkpoint and yield only for the task that started it,
/// unless the running task hands it a Context.
class Context {
 public:
  /// How many times the task may have started before.
  int attempt() const { return static_cast<int>(fact(abi::Fact::attempt, 0)); }
  int cpus() const { return static_cast<int>(fact(abi::Fact::cpus, 1)); }
  /// This task's trial number in a sweep, or -1 outside a sweep.
  Index trial() const { return fact(abi::Fact::trial, -1); }
  /// The trial's seed: below 2^31, and the same in every attempt. 0 outside a sweep.
  Index seed() const { return fact(abi::Fact::seed, 0); }
  /// This process's place in its gang, and the gang's size. 0 and 1 outside a gang.
  int rank() const { return static_cast<int>(fact(abi::Fact::rank, 0)); }
  int ranks() const { return static_cast<int>(fact(abi::Fact::ranks, 1)); }
  /// The TaskCluster through which this task makes calls of its own. Needs nested.hpp.
  template <class Needs = void>
  auto cluster() const {
    return detail::ClusterOf<Needs*>::task(task_);
  }
  /// True if the result is no longer wanted. Return within the call's grace period, or be killed.
  bool cancelled() const { return fact(abi::Fact::cancelled, 0) != 0; }
  /// True if the worker or the sweep is about to stop. Finish soon, or checkpoint and hand back.
  bool draining() const { return fact(abi::Fact::draining, 0) != 0; }

  /// Returns once the driver holds `state`, which may be of any type that a result can.
  template <class T>
  void checkpoint(const T& state) const {
    pass(&abi::Host::checkpoint, state);
  }

  /// Reports progress to the driver: `report(epoch, {{"loss", 0.2}})`. Reporting a step again
  /// replaces the metrics that it names. If a report gets the trial pruned, `cancelled()` is true
  /// on return, and a further report throws.
  template <std::size_t Count>
  void report(Index step, const Metric (&metrics)[Count]) const {
    const abi::Host* host = host_for_task();
    if (const char* problem =
            host != nullptr ? host->report(host->self, step, metrics, Count) : nullptr) {
      detail::refuse("%s", problem);
    }
  }

  /// Reports the step after the last one. After a restore, steps continue from the checkpoint.
  template <std::size_t Count>
  void report(const Metric (&metrics)[Count]) const {
    report(abi::next_step, metrics);
  }

  /// In a function whose result is a stream: sends one item. Waits while the driver is far behind,
  /// and throws once the stream is cancelled.
  template <class T>
  void yield(const T& item) const {
    pass(&abi::Host::yield, item);
  }

  /// The latest checkpoint of an earlier attempt, as a std::optional<T>. Needs module.hpp.
  template <class T>
  auto restore() const {
    return detail::Restore<T>::from(
        detail::host != nullptr ? detail::host->restore(detail::host->self) : nullptr);
  }

  /// Ends the task so that it runs again elsewhere, without using a retry. Only while draining.
  [[noreturn]] void hand_back() const { throw detail::HandedBack(); }

 private:
  template <class Entry, class T>
  void pass(Entry abi::Host::*entry, const T& value) const {
    detail::Scratch scratch;
    const abi::Value lent = detail::Bridge<T>::to(value, scratch);
    const abi::Host* host = host_for_task();
    if (const char* problem = host != nullptr ? (host->*entry)(host->self, &lent) : nullptr) {
      detail::refuse("%s", problem);
    }
  }

  const abi::Host* host_for_task() const {
    if (detail::host != nullptr) {
      detail::host->act_for(detail::host->self, task_);
    }
    return detail::host;
  }

  static std::int64_t fact(abi::Fact which, std::int64_t outside) {
    return detail::host != nullptr ? detail::host->fact(detail::host->self, which) : outside;
  }

  std::uint64_t task_ =
      detail::host != nullptr ? detail::host->task_of_thread(detail::host->self) : 0;
};

inline Context context() { return {}; }

}  // namespace callsign
