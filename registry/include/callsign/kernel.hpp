// The quick-to-compile header for modules: numbers, views, arrays and tuples of them, the task's
// context, and vectorised arithmetic.
// For strings, containers, Tensor and Value, include module.hpp instead.
#pragma once

#include <callsign/matmul.hpp>
#include <callsign/passes.hpp>
#include <callsign/task.hpp>

#ifdef __CUDACC__
#include <callsign/cuda_call.hpp>
#endif

#include <typeinfo>

namespace callsign {
namespace detail {

/// Runs `body`, and turns whatever it throws into a call to the host.
template <class Body>
void guarded(const Body& body) noexcept {
  try {
    body();
  } catch (const HandedBack&) {
    host->hand_back(host->self);
  } catch (const std::exception& error) {
    host->fail(host->self, typeid(error).name(), error.what());
  } catch (const char* message) {
    host->fail(host->self, nullptr, message);
  } catch (...) {
    host->fail(host->self, nullptr, nullptr);
  }
}

template <class Result, class... Parameters>
struct Caller {
  static constexpr const NativeType& types = native_function<Result, Parameters...>;

  template <class Function>
  static void invoke(void* state, const abi::Value* arguments) noexcept {
    guarded([&] {
#ifdef __CUDACC__
      begin_call();
#endif
      call(*static_cast<Function*>(state), arguments, std::index_sequence_for<Parameters...>());
#ifdef __CUDACC__
      end_call();
#endif
    });
  }

  template <class Function, std::size_t... At>
  static void call(Function& function, [[maybe_unused]] const abi::Value* arguments,
                   std::index_sequence<At...> /*positions*/) {
    if constexpr (std::is_void_v<Result>) {
      function(Bridge<std::remove_cvref_t<Parameters>>::from(arguments[At])...);
      const abi::Value none = abi_value(abi::Value::Kind::none);
      host->finish(host->self, &none);
    } else {
      using Held = std::remove_cvref_t<Result>;
      const Held result = function(Bridge<std::remove_cvref_t<Parameters>>::from(arguments[At])...);
      Scratch scratch;
      const abi::Value lent = Bridge<Held>::to(result, scratch);
      host->finish(host->self, &lent);
    }
  }
};

template <class Result, class... Parameters>
Caller<Result, Parameters...> caller_for(Result (*)(Parameters...));
template <class Result, class Object, class... Parameters>
Caller<Result, Parameters...> caller_for(Result (Object::*)(Parameters...));
template <class Result, class Object, class... Parameters>
Caller<Result, Parameters...> caller_for(Result (Object::*)(Parameters...) const);
template <class Function>
auto caller_for(const Function&) -> decltype(caller_for(&Function::operator()));

template <class Function>
void declare(const char* signature, Function function, abi::Role role) {
  static_assert(
      requires { caller_for(function); },
      "the function's parameter types must be fixed: no auto, overloads or templates");
  using Caller = decltype(caller_for(function));
  // The callable is never freed, because modules are never unloaded.
  const abi::Function declared{signature,
                               &Caller::template invoke<Function>,
                               new Function(std::move(function)),
                               &Caller::types,
                               nullptr,
                               role};
  host->declare(host->self, &declared);
}

/// The actor instance that this executor hosts. It lives until the process exits.
template <class Class>
inline Class* actor = nullptr;

/// Returned by Registry::add_actor, to register the class's methods.
template <class Class>
class ActorMethods {
 public:
  template <class Base, class Result, class... Parameters>
  ActorMethods method(const char* signature, Result (Base::*member)(Parameters...)) const {
    return add<Result, Parameters...>(signature, member);
  }

  template <class Base, class Result, class... Parameters>
  ActorMethods method(const char* signature, Result (Base::*member)(Parameters...) const) const {
    return add<Result, Parameters...>(signature, member);
  }

 private:
  template <class Result, class... Parameters, class Member>
  ActorMethods add(const char* signature, Member member) const {
    const auto call = [member](Parameters... arguments) -> Result {
      return (actor<Class>->*member)(std::forward<Parameters>(arguments)...);
    };
    declare(signature, call, abi::Role::method);
    return *this;
  }
};

}  // namespace detail

/// Where a module declares its functions.
class Registry {
 public:
  /// Adds a function, a lambda or another callable with fixed parameter types, one for each
  /// parameter of the signature. Types that disagree with the signature fail when the module loads.
  template <class Function>
  void add(const char* signature, Function function) {
    detail::declare(signature, std::move(function), abi::Role::function);
  }

  /// Adds a class, whose constructor takes `Parameters`:
  /// `add_actor<Sum, double>("demo.Sum(start: float)").method("add(x: float) -> float",
  /// &Sum::add)`.
  template <class Class, class... Parameters>
  detail::ActorMethods<Class> add_actor(const char* signature) {
    const auto build = [](Parameters... arguments) {
      detail::actor<Class> = new Class(std::forward<Parameters>(arguments)...);
      // Made after the actor, so destroyed before any static object that the actor uses.
      static const struct Owner {
        ~Owner() { delete detail::actor<Class>; }
      } owner;
    };
    detail::declare(signature, build, abi::Role::constructor);
    return {};
  }

  /// Adds a function template that the worker compiles on demand. In `instance`, such as
  /// "matmul<T, m, k, n>", the signature's dtype variables, dimensions and static parameters stand
  /// for their values in the call. The module must be given to the worker as source.
  void add_kernel(const char* signature, const char* instance) {
    const abi::Function declared{signature, nullptr, nullptr, nullptr, instance};
    detail::host->declare(detail::host->self, &declared);
  }
};

namespace detail {

inline void enter_module(const abi::Host* loader, void (*declare)(Registry&)) {
  host = loader;
  Registry registry;
  guarded([&] { declare(registry); });
}

/// Runs a module's body in a kernel variant for its side effects, ignoring what it declares.
inline void set_up_only(void (*declare)(Registry&)) {
  const abi::Host* loader = host;
  abi::Host deaf = *loader;
  deaf.declare = [](void* /*self*/, const abi::Function* /*function*/) {};
  enter_module(&deaf, declare);
  host = loader;
}

}  // namespace detail
}  // namespace callsign

/// Opens a module's one entry point: `CALLSIGN_MODULE(registry) { registry.add(...); }`.
#ifdef CALLSIGN_COMPILED_BY_WORKER
// The worker appends the exports. The body is a template, so it adds no compile time to a kernel
// that doesn't run it.
#define CALLSIGN_MODULE(registry) \
  template <class>                \
  static void callsign_declare([[maybe_unused]] ::callsign::Registry&(registry))
#else
#define CALLSIGN_MODULE(registry)                                                      \
  static void callsign_declare(::callsign::Registry&);                                 \
  extern "C" [[gnu::visibility("default")]] const std::uint32_t callsign_abi_version = \
      ::callsign::abi::version;                                                        \
  extern "C" [[gnu::visibility("default")]] void callsign_module(                      \
      const ::callsign::abi::Host* host) {                                             \
    ::callsign::detail::enter_module(host, callsign_declare);                          \
  }                                                                                    \
  static void callsign_declare([[maybe_unused]] ::callsign::Registry&(registry))
#endif
