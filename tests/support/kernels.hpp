// A module of kernels that say how they were compiled, and a compiler that a test can hold up.
#pragma once

#include "jit/disk_cache.hpp"
#include "support/checks.hpp"
#include "support/modules.hpp"

namespace callsign::test {

/// Points new workers at an empty cache.
class FreshCache {
 public:
  FreshCache() { ::setenv("CALLSIGN_CACHE", path().c_str(), 1); }
  FreshCache(const FreshCache&) = delete;
  FreshCache& operator=(const FreshCache&) = delete;
  ~FreshCache() { ::setenv("CALLSIGN_CACHE", before_.c_str(), 1); }

  std::string path() const { return folder_ / "cache"; }

 private:
  std::string before_ = worker::cache_from_environment().directory;
  Folder folder_;
};

/// `facts` returns its constants, with -1 for a run-time n, and how often its variant has run.
/// `sizes` returns its constants and then its lengths; its template needs b as a constant. Returns
/// the module's path.
inline std::string write_kernel(const Folder& folder, int offset = 0) {
  folder.write("deep/offset.hpp", "constexpr long offset = " + std::to_string(offset) + ";");
  folder.write("deep/outer.hpp", "#include \"offset.hpp\"");
  return folder.write("kernel.cpp", module_text(R"(
    registry.add("plain() -> int", [] { return 7; });
    registry.add_kernel("facts(x: T[n,m], k: static int = 1, on: static bool = false) -> i64[5] where T: f32 | i8", "facts<T, n, k, on>");
    registry.add_kernel("sizes(x: f32[a,b]) -> i64[4]", "sizes<a, b>");)",
                                                R"(
    #include "deep/outer.hpp"
    template <class T, auto N, Index K, bool On>
    auto facts(callsign::Shaped<const T, N, callsign::dynamic> x, Index, bool) {
      static_assert(K != 13, "thirteen is not allowed");
      static Index calls = 0;
      callsign::ShapedArray<Index, 5> out;
      out[0] = sizeof(T), out[1] = callsign::detail::DeclaredBy<decltype(x)>::extents[0];
      out[2] = K + offset, out[3] = On, out[4] = ++calls;
      return out;
    }
    template <auto A, Index B> auto sizes(callsign::Shaped<const float, A, B> x) {
      callsign::ShapedArray<Index, 4> out;
      out[0] = callsign::detail::DeclaredBy<decltype(x)>::extents[0];
      out[1] = B, out[2] = x.extent(0), out[3] = x.extent(1);
      return out;
    })"));
}

inline Tensor matrix(Index n, Index m, DType dtype = DType::f32) {
  return Tensor::zeros(dtype, {n, m});
}

/// "[4, 2, 1, 0, 1] compiled".
inline std::string summary(const Future<Value>& future) {
  const Words origins{"none", "compiled", "disk", "memory"};
  return to_json(future.get()) + " " + origins.at(static_cast<std::size_t>(future.record().kernel));
}

inline std::string first_call(const std::string& module, const std::string& compiler = "") {
  return summary(
      Cluster::local({.modules = {module}, .compiler = compiler}).submit("facts", matrix(2, 3)));
}

/// Counts its runs from `hold` on, and stands still in them until `release`.
class HeldCompiler {
 public:
  HeldCompiler() {
    folder_.write("cc", R"(if [ -e "$0.runs" ]; then echo $$ >>"$0.runs"; fi
                           while [ -e "$0.hold" ]; do sleep 0.01; done; exec c++ "$@")");
  }

  std::string command() const { return "sh " + folder_ / "cc"; }
  void hold() const {
    folder_.write("cc.hold", "");
    folder_.write("cc.runs", "");
  }
  void release() const { std::filesystem::remove(folder_ / "cc.hold"); }
  std::ptrdiff_t runs() const {
    const std::string lines = folder_.read("cc.runs");
    return std::count(lines.begin(), lines.end(), '\n');
  }
  pid_t await_run() const {
    REQUIRE(eventually([&] { return runs() > 0; }));
    return std::stoi(folder_.read("cc.runs"));
  }

 private:
  Folder folder_;
};

}  // namespace callsign::test
