#include "jit/disk_cache.hpp"
#include "support/checks.hpp"
#include "support/modules.hpp"

namespace callsign::test {
namespace {

namespace fs = std::filesystem;

/// Points new workers at an empty cache.
class FreshCache {
 public:
  FreshCache() { ::setenv("CALLSIGN_CACHE", (folder_ / "cache").c_str(), 1); }
  FreshCache(const FreshCache&) = delete;
  FreshCache& operator=(const FreshCache&) = delete;
  ~FreshCache() { ::setenv("CALLSIGN_CACHE", before_.c_str(), 1); }

  std::string path() const { return folder_ / "cache"; }

 private:
  std::string before_ = worker::DiskCache::default_directory();
  Folder folder_;
};

/// A kernel that returns its constants, and how often its variant has run. Returns its path.
std::string write_kernel(const Folder& folder, int offset = 0) {
  folder.write("deep/offset.hpp", "constexpr long offset = " + std::to_string(offset) + ";");
  folder.write("deep/outer.hpp", "#include \"offset.hpp\"");
  return folder.write("kernel.cpp", module_text(R"(
    registry.add_kernel("facts(x: T[n,m], k: static int = 1, on: static bool = false) -> i64[5] where T: f32 | i8", "facts<T, n, k, on>");
    registry.add_kernel("zeros(n: int, T: static dtype) -> T[n]", "zeros<T>");
    registry.add_kernel("lies(x: f32[n], y: f32[m]) -> none", "lies<n>");)",
                                                R"(
    #include "deep/outer.hpp"
    template <class T, Index N, Index K, bool On>
    auto facts(callsign::Shaped<const T, N, callsign::dynamic>, Index, bool) {
      static_assert(K != 13, "thirteen is not allowed");
      static Index calls = 0;
      callsign::ShapedArray<Index, 5> out;
      out[0] = sizeof(T), out[1] = N, out[2] = K + offset, out[3] = On, out[4] = ++calls;
      return out;
    }
    template <class T> auto zeros(Index n, callsign::DType) { return callsign::Array<T, 1>(n); }
    template <Index N> void lies(callsign::Shaped<const float, N>, callsign::Shaped<const float, N>) {})"));
}

Tensor matrix(Index n, Index m, DType dtype = DType::f32) { return Tensor::zeros(dtype, {n, m}); }

/// "[4, 2, 1, 0, 1] compiled".
std::string summary(const Future<Value>& future) {
  const Words origins{"none", "compiled", "disk", "memory"};
  return to_json(future.get()) + " " + origins.at(static_cast<std::size_t>(future.record().kernel));
}

std::string first_call(const std::string& module, const std::string& compiler = "") {
  return summary(
      Cluster::local({.modules = {module}, .compiler = compiler}).submit("facts", matrix(2, 3)));
}

}  // namespace

TEST_SUITE_BEGIN("jit");

TEST_CASE("a kernel is compiled once for each set of constants that it names") {
  const FreshCache cache;
  const Folder folder;
  for (const char* compiler : {"g++", "clang++"}) {
    const Cluster cluster =
        Cluster::local({.modules = {write_kernel(folder)}, .cpus = 1, .compiler = compiler});
    CHECK(summary(cluster.submit("facts", matrix(2, 3))) == "[4, 2, 1, 0, 1] compiled");
    CHECK(summary(cluster.submit("facts", matrix(2, 9))) == "[4, 2, 1, 0, 2] memory");
    CHECK(summary(cluster.submit("facts", matrix(5, 3, DType::i8), INT64_MIN, true)) ==
          "[1, 5, -9223372036854775808, 1, 1] compiled");
    CHECK(cluster.submit("zeros", 3, DType::bf16).get().describe() == "bf16[3]");
  }
}

TEST_CASE("the disk cache follows contents, not places or times") {
  const FreshCache cache;
  const Folder here;
  const Folder there;
  CHECK(first_call(write_kernel(here)) == "[4, 2, 1, 0, 1] compiled");
  CHECK(first_call(write_kernel(here)) == "[4, 2, 1, 0, 1] disk");
  CHECK(first_call(write_kernel(there)) == "[4, 2, 1, 0, 1] disk");
  CHECK(first_call(write_kernel(here, 100)) == "[4, 2, 101, 0, 1] compiled");
  CHECK(first_call(write_kernel(here), "g++ -fwrapv") == "[4, 2, 1, 0, 1] compiled");
}

TEST_CASE("a build fingerprint covers the user's files, and not the place or the compiler") {
  const Folder here;
  const Folder there;
  const auto build = [](const std::string& module, const std::string& compiler) {
    return Cluster::local({.modules = {module}, .compiler = compiler}).functions().at(0).build;
  };
  const std::string original = build(write_kernel(here), "g++");
  CHECK(build(write_kernel(there), "clang++") == original);
  CHECK(build(write_kernel(here, 1), "g++") != original);
}

TEST_CASE("an edit while a worker runs never reaches its kernels") {
  const FreshCache cache;
  const Folder folder;
  const Cluster cluster = Cluster::local({.modules = {write_kernel(folder)}});
  write_kernel(folder, 100);
  CHECK(summary(cluster.submit("facts", matrix(2, 3))) == "[4, 2, 1, 0, 1] compiled");
  fs::remove_all(folder / "");
  CHECK(summary(cluster.submit("facts", matrix(7, 3))) == "[4, 7, 1, 0, 1] compiled");
}

TEST_CASE("executors that want one variant at once compile it once") {
  const FreshCache cache;
  const Folder folder;
  const Cluster cluster =
      Cluster::local({.modules = {write_kernel(folder)}, .workers = 2, .cpus = 2});
  std::vector<Future<Value>> futures;
  while (futures.size() < 8) {
    futures.push_back(cluster.submit("facts", matrix(2, 3)));
  }
  CHECK(std::count_if(futures.begin(), futures.end(), [](const auto& future) {
          return summary(future).ends_with("compiled");
        }) == 1);
}

TEST_CASE("a variant that is wrong fails its task, and the others still run") {
  const Folder folder;
  const Cluster cluster = Cluster::local({.modules = {write_kernel(folder)}});
  CHECK(error_of(cluster.submit("facts", matrix(2, 3), 13)) ==
        has("TaskFailed", "with T = f32, n = 2, k = 13, on = false", "thirteen is not allowed",
            "kernel.cpp:"));
  CHECK(error_of(cluster.submit("lies", Tensor::of<float>({1, 2}), Tensor::of<float>({1}))) ==
        has("TaskFailed", "parameter y", "f32[2]"));
  CHECK(summary(cluster.submit("facts", matrix(2, 3))) == has("[4, 2, 1, 0, 1]"));
}

TEST_CASE("a compiler that is killed costs one attempt, and is not taken for a compile error") {
  const FreshCache cache;
  const Folder folder;
  const std::string compiler =
      folder.write("cc", R"(if rm "$0.kill" 2>/dev/null; then kill -KILL $$; fi; exec c++ "$@")");
  const Cluster cluster =
      Cluster::local({.modules = {write_kernel(folder)}, .compiler = "sh " + compiler});
  folder.write("cc.kill", "");
  CHECK(cluster.submit("facts", matrix(2, 3)).record().attempts == 2);
}

TEST_CASE("a source module can link a library") {
  const Folder folder;
  const std::string module = write_module_with_helper(folder);
  CHECK(Cluster::local({.modules = {module},
                        .compiler = "c++ -Wl,--as-needed -lhelper -L" + folder / "" +
                                    " -Wl,-rpath," + folder / ""})
            .submit("f")
            .get() == Value(5));
}

TEST_CASE("only a static parameter can be a kernel's constant") {
  const Folder folder;
  const std::string module = folder.write(
      "m.cpp", module_text("registry.add_kernel(\"f(text: str) -> none\", \"f<text>\");"));
  CHECK(error_of([&] { Cluster::local({.modules = {module}}); }) ==
        has("BadFile", "mark that one static"));
}

TEST_CASE("a damaged entry is rebuilt, and a cache that others can write is refused") {
  const FreshCache cache;
  const Folder folder;
  first_call(write_kernel(folder));
  for (const fs::directory_entry& entry : fs::directory_iterator(cache.path() + "/code")) {
    fs::resize_file(entry, entry.file_size() - 1);
  }
  CHECK(first_call(write_kernel(folder)) == "[4, 2, 1, 0, 1] compiled");
  CHECK(fs::status(cache.path()).permissions() == fs::perms::owner_all);
  fs::permissions(cache.path(), fs::perms::all);
  CHECK(error_of([&] { first_call(write_kernel(folder)); }) ==
        has("BadFile", "other users can write"));
}

TEST_CASE("the cache drops what was used least recently, and works where it can't write") {
  const Folder folder;
  const worker::DiskCache cache(folder / "cache", 2500);
  const auto made = [](const worker::DiskCache& which, const std::string& key) {
    return which.get_or_make(key, [] { return std::string(1000, 'x'); }).made_now;
  };
  for (const char* key : {"a", "b"}) {
    CHECK(made(cache, key));
    fs::last_write_time(
        folder / "cache/code/" + key,
        fs::file_time_type::clock::now() - std::chrono::hours(key[0] == 'a' ? 2 : 1));
  }
  CHECK_FALSE(made(cache, "a"));
  CHECK(made(cache, "c"));
  CHECK_FALSE(made(cache, "a"));
  CHECK(made(cache, "b"));
  CHECK(made(worker::DiskCache(folder.write("a file", "") + "/cache"), "a"));
}

TEST_SUITE_END();
}  // namespace callsign::test
