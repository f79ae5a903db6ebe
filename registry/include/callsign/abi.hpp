// Everything that passes between an executor and a module: C structs and function pointers. No
// standard-library type or exception crosses, so any compiler can build a module.
//
// Members are only ever appended, and each addition raises `version`. An executor runs every module
// whose version is not above its own. Users write against kernel.hpp or module.hpp instead.
#pragma once

#include <callsign/dtype.hpp>
#include <callsign/native_type.hpp>

namespace callsign::abi {

inline constexpr std::uint32_t version = 5;

struct Tensor {
  void* data;
  const Index* shape;
  std::uint32_t rank;
  DType dtype;
  /// To keep the elements after the call that lent them, call `retain(owner)`, and later pass its
  /// result to `release`. If `retain` is null, copy them.
  void* owner;
  void* (*retain)(void* owner);
  void (*release)(void* retained);
};

/// A future, a reference or an actor. Only the executor looks into `referent`. The rest is as in
/// Tensor.
struct Reference {
  void* referent;
  void* owner;
  void* (*retain)(void* owner);
  void (*release)(void* retained);
};

/// Borrowed: valid only during the call that passes it.
struct Value {
  enum class Kind : std::uint8_t {
    none,
    boolean,
    integer,
    real,
    str,
    bytes,
    tensor,
    list,
    tuple,
    dict,
    big_integer,
    tagged,  ///< Two items: the tag, as a str, and the content.
    reference
  };

  Kind kind;
  std::uint64_t size;  ///< Length of `bytes` or `items`. A dict's items alternate key and value.
  union {
    std::int64_t integer;  ///< Also a bool, as 0 or 1. Unsigned if `size` is 1.
    double real;
    const char* bytes;  ///< Also an integer past 64 bits, in decimal.
    const Tensor* tensor;
    const Value* items;
    const Reference* reference;
  };
};

/// A method belongs to the constructor that was declared last. The module holds the object: an
/// executor builds at most one, and is never used for anything else.
enum class Role : std::uint8_t { function, constructor, method };

/// A plain function has `invoke`, `state` and `types`. A kernel has `instance` instead.
struct Function {
  const char* signature;
  /// Takes one checked argument for each parameter, and calls `finish`, `fail` or `hand_back`.
  void (*invoke)(void* state, const Value* arguments);
  void* state;
  const detail::NativeType* types;  ///< A tuple: the result, then the parameters.
  const char* instance;             ///< A C++ expression such as "matmul<T, m, k, n>".
  Role role = Role::function;
};

/// Pass as a report's step to mean the task's last step plus one, or 0 for its first report.
inline constexpr Index next_step = INT64_MIN;

struct Metric {
  const char* name;
  double value;
};

/// c = alpha a b + beta c, for f32 or f64. All three are row-major and contiguous.
struct Product {
  DType dtype;
  bool a_is_transposed;  ///< `a` is stored as [depth, rows], not [rows, depth].
  bool b_is_transposed;  ///< `b` is stored as [columns, depth], not [depth, columns].
  Index rows;
  Index columns;
  Index depth;
  const void* a;
  const void* b;
  void* c;
  double alpha;
  double beta;
};

enum class Fact : std::uint32_t { attempt, cpus, cancelled, draining, trial, seed, rank, ranks };

/// The executor's side of the task's GPU. Each function takes Host::self first, and returns null or
/// an error message. All work is ordered on the one stream.
struct Gpu {
  /// Makes the GPU current on this thread, and gives its cudaStream_t. The executor will wait for
  /// the GPU at the end of the call.
  const char* (*open)(void* self, void** stream);
  const char* (*allocate)(void* self, std::uint64_t bytes, bool is_zeroed, void** data);
  /// Gives back what `allocate` gave.
  void (*release)(void* self, void* data);
  /// Gives a read-only copy of an argument's elements, which lasts until the call ends.
  const char* (*lend)(void* self, const void* elements, std::uint64_t bytes, void** data);
  const char* (*upload)(void* self, void* to, const void* from, std::uint64_t bytes);
  /// Waits for the GPU, and then copies to the host.
  const char* (*download)(void* self, void* to, const void* from, std::uint64_t bytes);
};

/// The executor's side. Each function takes `self` first.
struct Host {
  std::uint32_t version;
  void* self;

  void (*declare)(void* self, const Function* function);
  void (*finish)(void* self, const Value* result);
  /// `type` is the exception's mangled type name. Both strings may be null.
  void (*fail)(void* self, const char* type, const char* message);
  void (*hand_back)(void* self);

  /// Allocates an uninitialised tensor, whose `owner` the caller releases. Returns false on
  /// failure.
  bool (*allocate)(void* self, DType dtype, std::uint32_t rank, const Index* shape, Tensor* out);
  void (*parallel_for)(void* self, Index count, Index grain,
                       void (*body)(void* state, Index begin, Index end), void* state);

  std::int64_t (*fact)(void* self, Fact which);
  /// Returns null once the driver holds the value, or else an error message.
  const char* (*checkpoint)(void* self, const Value* state);
  /// Null if there is no checkpoint. Valid until the task ends.
  const Value* (*restore)(void* self);
  /// Returns null once there is room for the next item, or else why the task should end.
  const char* (*yield)(void* self, const Value* item);
  /// Returns null once the driver has the metrics, or else an error message.
  const char* (*report)(void* self, Index step, const Metric* metrics, std::uint64_t count);
  /// Returns true. (Up to version 4, false told the module to do the product itself.)
  bool (*multiply)(void* self, const Product* product);

  /// The number of the task that this thread belongs to, or 0 if it may serve any.
  std::uint64_t (*task_of_thread)(void* self);
  /// Makes this thread's next `checkpoint`, `report` or `yield` count as that task's.
  void (*act_for)(void* self, std::uint64_t task);

  /// Carries out an operation of operations.hpp, and calls `take` with its answer. If it fails,
  /// this returns false, and the answer is a tuple of the ErrorKind and the message.
  bool (*use_cluster)(void* self, const Value* operation,
                      void (*take)(void* state, const Value* answer), void* state);

  const Gpu* gpu;
};

// A module exports two C symbols:
//   const std::uint32_t callsign_abi_version;
//   void callsign_module(const Host* host);   // calls `declare` for each function, or `fail`
// A library that holds variants of kernels exports a third. It declares each as a plain function,
// whose `signature` is the kernel's name and then the variant's constants, with spaces between:
//   void callsign_variants(const Host* host);

}  // namespace callsign::abi
