// The loops over a map's rows. callsign._map decides how far ahead they go, and what errors mean.
#include "calls.hpp"
#include "gil.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

namespace callsign::python {
namespace {

using driver::RowMap;

constexpr std::size_t rows_between_looks = 256;
constexpr std::uint64_t max_argument_bytes = 256 * mebibyte;
/// How long reading the input may delay a result that is ready.
constexpr std::chrono::milliseconds input_patience{2};

/// The GIL guards it. Another thread may use it wherever Python code runs or a wait releases that.
class MapRows {
 public:
  MapRows(const ClusterHandle& cluster, std::string_view name, std::string_view fingerprint,
          const ActorHandle* actor, const nb::dict& keywords, bool is_at_hand)
      : function_(pin(cluster.get(), name, fingerprint)),
        keywords_(arguments_of(function_.signature, nb::tuple(), keywords).keywords),
        map_(driver::Driver::map(
            cluster.get(), function_,
            {.must_copy = true, .actor = actor != nullptr ? &actor->get() : nullptr}, is_at_hand)),
        is_at_hand_(is_at_hand) {}

  RowMap& map() const { return map_.get(); }
  /// Whether the last exception came from a row, and not from the input's iterator.
  bool has_bad_row() const { return has_bad_row_; }

  /// Submits until `most` rows are unread, or `least` if they are large. Returns false at the end
  /// of the input.
  bool submit_some(nb::handle input, std::size_t most, std::size_t least) {
    const Time patient_until = Clock::now() + input_patience;
    return submit_while(input, [&](bool was_quick) {
      const RowMap::Amount unread = map().unread();
      const bool may_be_late = !was_quick || (unread.rows + 1) % rows_between_looks == 0;
      return unread.rows < most &&
             (unread.argument_bytes < max_argument_bytes || unread.rows < least) &&
             !(may_be_late && Clock::now() > patient_until && map().ready() > 0);
    });
  }

  /// Submits to the end of the input, at the workers' pace.
  bool submit_all(nb::handle input, std::size_t least, bool keeps_results) {
    return submit_while(input, [&](bool was_quick) {
      // An input such as a range runs no Python code, which would notice Ctrl-C.
      if ((!was_quick || map().added() % rows_between_looks == 0) && PyErr_CheckSignals() != 0) {
        throw nb::python_error();
      }
      for (RowMap::Amount left = map().unfinished();
           left.rows > detail::max_unread_rows ||
           (left.argument_bytes > max_argument_bytes && left.rows > least);
           left = map().unfinished()) {
        if (const auto awaited = map().oldest_unfinished()) {
          wait_for(*awaited, std::nullopt);
        }
      }
      if (!keeps_results) {
        map().drop_finished();
      }
      return true;
    });
  }

  /// Waits for the next row. Returns false if the time runs out.
  bool wait(std::optional<double> seconds) const {
    const Time deadline = seconds ? Clock::now() + to_duration(Seconds(*seconds)) : Time();
    while (const auto awaited = map().awaited()) {
      if (!wait_for(*awaited, seconds ? std::optional(Seconds(deadline - Clock::now()).count())
                                      : std::nullopt)) {
        return false;
      }
    }
    return true;
  }

  /// Takes the next row if it has ended with a future.
  std::optional<Task> take_task() const {
    if (map().ready() == 0 || !map().next_future()) {
      return std::nullopt;
    }
    std::optional<Task> task(map().next_future());
    map().pop();
    return task;
  }

  /// Takes the next rows that have ended with a plain result. If one can't be opened, it is raised
  /// by a call of its own.
  nb::list take_results(std::size_t most, const Signature* own) const {
    RowMap& rows = map();
    const Type& type = result_type(own);
    nb::list results;
    for (std::size_t count = 0; count < most && rows.ready() > 0 && !rows.next_future(); ++count) {
      Value result;
      try {
        result = rows.next_result();
      } catch (const Error&) {
        if (count > 0) {
          break;
        }
        rows.pop();
        throw;
      }
      // Once it is decoded, only a tagged value can fail to open.
      if (count > 0 && has_tags(result)) {
        break;
      }
      rows.pop();
      results.append(to_python(result, false, type));
    }
    return results;
  }

  std::size_t next_result_bytes() const {
    return map().ready() > 0 && map().next_future() ? map().next_future()->unread_result().size()
                                                    : 0;
  }

  void cancel() {
    is_cancelled_ = true;
    map().cancel();
  }

 private:
  /// `goes_on` is told whether the last row came from memory and went into a batch.
  template <class Test>
  bool submit_while(nb::handle input, const Test& goes_on) {
    Arguments row;
    bool has_more = true;
    has_bad_row_ = false;
    try {
      for (bool was_quick = true; has_more && goes_on(was_quick);) {
        const nb::object items = nb::steal(PyIter_Next(input.ptr()));
        if (!items.is_valid() && PyErr_Occurred() != nullptr) {
          throw nb::python_error();
        }
        has_more = items.is_valid() && !is_cancelled_;
        if (has_more) {
          has_bad_row_ = true;
          convert_positional(function_.signature, items, row.positional);
          row.keywords = keywords_;
          was_quick = map().add(row) && is_at_hand_;
          has_bad_row_ = false;
        }
      }
    } catch (...) {
      map().flush();
      throw;
    }
    map().flush();
    return has_more;
  }

  const detail::PinnedFunction& function_;
  std::vector<Keyword> keywords_;
  InThisProcess<RowMap> map_;
  bool is_at_hand_;
  bool has_bad_row_ = false;
  bool is_cancelled_ = false;
};

}  // namespace

void bind_rows(nb::module_& core) {
  using nb::arg;
  nb::class_<MapRows>(core, "MapRows")
      .def(nb::init<const ClusterHandle&, std::string_view, std::string_view, const ActorHandle*,
                    const nb::dict&, bool>(),
           arg(), arg(), arg(), arg().none(), arg(), arg(), nb::keep_alive<1, 5>())
      .def("added", [](const MapRows& rows) { return rows.map().added(); })
      .def("taken", [](const MapRows& rows) { return rows.map().taken(); })
      .def("row_seconds",
           [](const MapRows& rows) { return Seconds(rows.map().row_time()).count(); })
      .def("has_bad_row", &MapRows::has_bad_row)
      .def("submit_some", &MapRows::submit_some)
      .def("submit_all", &MapRows::submit_all)
      .def("wait", &MapRows::wait, arg().none())
      .def("take_task", &MapRows::take_task)
      .def("take_results", &MapRows::take_results, arg(), arg().none())
      .def("next_result_bytes", &MapRows::next_result_bytes)
      .def("cancel", &MapRows::cancel);
}

}  // namespace callsign::python
