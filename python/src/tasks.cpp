#include "tasks.hpp"

#include "gil.hpp"
#include "study/entry.hpp"
#include "values.hpp"

#include <nanobind/stl/optional.h>
#include <pthread.h>

namespace callsign::python {
namespace {

using State = detail::AnyFuture::State;

/// Waits in steps, so that Ctrl-C gets through.
bool wait(State& state, bool (State::*step)(std::optional<Seconds>),
          std::optional<double> seconds) {
  if (state.done()) {
    return true;
  }
  const Time deadline = seconds ? Clock::now() + to_duration(Seconds(*seconds)) : Time::max();
  const WithoutGil released;
  while (!(state.*step)(std::min<Duration>(bounds::tick, deadline - Clock::now()))) {
    if (Clock::now() >= deadline) {
      return false;
    }
    Interruptible::check();
  }
  return true;
}

bool was_cancelled(const Task& task) {
  try {
    if (task->done()) {
      task->outcome();
    }
  } catch (const Error& error) {
    return error.kind() == ErrorKind::cancelled;
  }
  return false;
}

/// Starts fetching a result that is stored on a worker. None if there is no such result yet.
std::optional<Task> start_fetch(const Task& task) {
  std::shared_ptr<State> holder = task->done() ? task->with_value() : task.state.get();
  return holder != task.state.get() ? std::optional(Task(std::move(holder))) : std::nullopt;
}

bool is_stored(const Task& task) { return std::get<State::Success>(task->outcome()).is_stored; }

/// For a task that has failed with TaskFailed: its exception, encoded. Empty unless Python raised
/// it.
nb::bytes encoded_exception(const Task& task) {
  const std::string& encoded = task->cause ? task->cause->exception : std::string();
  return nb::bytes(encoded.data(), encoded.size());
}

nb::object value_of(const Task& task, const Signature* own) {
  // A row of a map is stored if its task has returned another's future.
  if (is_stored(task)) {
    const Task fetch(task->with_value());
    wait_for(*fetch.state.get(), std::nullopt);
    return value_of(fetch, own);
  }
  return to_python(task->value(), std::get<State::Success>(task->outcome()).is_shared,
                   result_type(own));
}

/// The result if it is here and is a bool, an int or a float. Otherwise None.
nb::object number_of(const Task& task) {
  const std::optional<Value> number = task->tiny_result();
  return number && number->kind() <= Value::Kind::real ? to_python(*number) : nb::none();
}

/// Returns a list holding the next item, or an empty list at the end.
nb::object next_item(const Task& task, const Signature* own) {
  wait(*task.state.get(), &State::wait_for_item, std::nullopt);
  const std::optional<Value> item = without_gil([&] { return task->take_item(); });
  nb::list items;
  if (item) {
    items.append(to_python(*item, false, result_type(own)));
  }
  return items;
}

nb::object record_of(const Task& task) { return to_python(driver::as_dict(task->record())); }

}  // namespace

bool wait_for(State& state, std::optional<double> seconds) {
  return wait(state, &State::wait, seconds);
}

const Type& result_type(const Signature* own) {
  static const Type any;
  return own == nullptr ? any : (own->yields() ? own->result.items[0] : own->result);
}

void bind_tasks(nb::module_& core) {
  ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
  const nb::class_<Ref> ref(core, "Ref",
                            "Stands for a value that was put, in any call's arguments.");
  nb::class_<Task>(core, "Task")
      .def("done", [](const Task& task) { return task->done(); })
      .def("poll", [](const Task& task) { return task->poll(); })
      .def(
          "wait",
          [](const Task& task, std::optional<double> seconds) {
            return wait_for(*task.state.get(), seconds);
          },
          nb::arg().none())
      .def("cancel", [](const Task& task) { return task->cancel(); })
      .def("cancelled", was_cancelled)
      .def("is_stored", is_stored)
      .def("fetch", start_fetch)
      .def("value", [](const Task& task) { return value_of(task, nullptr); })
      .def("number", number_of)
      .def("value_as", value_of)
      .def("exception", encoded_exception)
      .def("next_item", next_item, nb::arg().none())
      .def("ref", [](const Task& task) { return Ref(task.state.get()); })
      .def("record", record_of)
      .def("reports", [](const Task& task) { return to_python(to_value(task->reports())); });
  nb::class_<detail::CompletionQueue>(core, "CompletionQueue")
      .def(nb::init<>())
      .def("watch",
           [](detail::CompletionQueue& queue, const Task& task, std::size_t number) {
             queue.watch(detail::AnyFuture(task.state.get()), number);
           })
      .def("next", [](detail::CompletionQueue& queue) {
        return without_gil([&] { return queue.next(); });
      });
}

}  // namespace callsign::python
