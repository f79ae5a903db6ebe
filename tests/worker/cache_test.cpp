#include "support/kernels.hpp"
#include "text/digest.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

namespace callsign::test {
namespace {

namespace fs = std::filesystem;
using worker::DiskCache;

bool makes(const DiskCache& cache, const std::string& name, std::size_t bytes = 1000) {
  const DiskCache::Found found = cache.get_or_make(digest({name}), name, patience,
                                                   [&] { return std::string(bytes, name[0]); });
  CHECK(found.contents == std::string(bytes, name[0]));
  return found.made_now;
}

/// Calls `facts` after a shell script has changed the mounts that the command sees.
std::optional<Output> call_with_mounts(const std::string& script, const Folder& folder) {
  if (skipped_if(
          run_program({"unshare", "-rm", "mount", "-t", "tmpfs", "none", folder / ""}).status != 0,
          "mount namespaces can't be made here")) {
    return std::nullopt;
  }
  return run_program({"unshare", "-rm", "sh", "-ec", script + "; exec \"$@\"", "sh",
                      built("bin/callsign"), "call", "facts", "[[1]]", "--module",
                      write_kernel(folder)});
}

}  // namespace

TEST_SUITE_BEGIN("cache");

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

TEST_CASE("another compiler under the same name is a miss") {
  const FreshCache cache;
  const Folder folder;
  const std::string compiler = "sh " + folder.write("cc", "exec c++ \"$@\"");
  CHECK(first_call(write_kernel(folder), compiler) == has("compiled"));
  const Cluster running = Cluster::local({.modules = {write_kernel(folder)}, .compiler = compiler});
  folder.write("cc", "exec c++ \"$@\" -fwrapv");
  CHECK(first_call(write_kernel(folder), compiler) == has("compiled"));
  CHECK(error_of(running.submit("facts", matrix(3, 3))) == has("cc has changed", "reload"));
}

TEST_CASE("a change in a raw string is a miss, even where it looks like the preprocessor's") {
  const Folder folder;
  for (const std::string digit : {"5", "6"}) {
    const std::string module =
        folder.write("m.cpp", module_text("registry.add(\"f() -> int\", [] { return R\"(\n# " +
                                          digit + " \"step\"\n)\"[3] - '0'; });"));
    CHECK(run({"call", "f", "--module", module}).out == digit + "\n");
  }
}

TEST_CASE("hosts with different CPUs share a directory, and not their code") {
  const FreshCache cache;
  const Folder folder;
  const std::string other_cpu = "sed -E 's/^(flags|Features).*/& extra/' /proc/cpuinfo >" +
                                folder / "cpuinfo" + "; mount --bind " + folder / "cpuinfo" +
                                " /proc/cpuinfo";
  for (const bool is_first : {true, false}) {
    for (const std::string& script : {std::string("true"), other_cpu}) {
      if (const std::optional<Output> output = call_with_mounts(script, folder)) {
        CHECK(output->out == "[4, 1, 1, 0, 1]\n");
        CHECK((output->err == has("compiled facts")) == is_first);
      }
    }
  }
}

TEST_CASE("a cache that is full or read-only costs only time") {
  const FreshCache cache;
  const Folder folder;
  fs::create_directory(cache.path());
  for (const char* options : {"size=4k", "nr_inodes=2", "ro"}) {
    const std::string script =
        std::string("mount -t tmpfs -o mode=700,") + options + " none " + cache.path();
    if (const std::optional<Output> output = call_with_mounts(script, folder)) {
      CHECK_MESSAGE(output->out == "[4, 1, 1, 0, 1]\n", output->err);
    }
  }
  CHECK(makes(DiskCache({folder.write("a file", "") + "/cache"}), "a"));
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

TEST_CASE("an entry that is altered, misplaced or open to others is never used") {
  const Folder folder;
  const DiskCache cache({folder / "cache"});
  const std::string name = "cache/code/" + digest({"a"});
  makes(cache, "a", 16);
  const std::string entry = folder.read(name);
  for (std::size_t at = 0; at < entry.size(); ++at) {
    std::string altered = entry;
    altered[at] ^= 1;
    for (const std::string& contents : {altered, entry.substr(0, at), entry + altered[at]}) {
      folder.write(name, contents);
      CHECK_FALSE(cache.find(digest({"a"})));
    }
  }
  folder.write("cache/code/" + digest({"b"}), entry);
  CHECK_FALSE(cache.find(digest({"b"})));
  folder.write(name, entry);
  CHECK(cache.find(digest({"a"})));
  fs::permissions(folder / name, fs::perms::others_write, fs::perm_options::add);
  CHECK(makes(cache, "a", 16));
}

TEST_CASE("32 racing writers make an entry once, and without their lock still leave it whole") {
  for (const Duration wait : {Duration(patience), Duration(0)}) {
    const Folder folder;
    const DiskCache cache({folder / "cache"});
    std::string contents(mebibyte, 'a');
    std::vector<pid_t> writers;
    while (writers.size() < 32) {
      writers.push_back(in_child([&] {
        eventually([&] { return fs::exists(folder / "go"); });
        const auto found = cache.get_or_make(digest({"a"}), "a", wait, [&] { return contents; });
        return found.contents != contents ? 100 : int{found.made_now};
      }));
    }
    folder.write("go", "");
    int made = 0;
    for (const pid_t writer : writers) {
      const os::ExitStatus status = status_of(writer);
      CHECK(status.signal == 0);
      CHECK(status.code <= 1);
      made += status.code;
    }
    CHECK(made >= 1);
    CHECK(made <= (wait > Duration(0) ? 1 : 32));
    CHECK_FALSE(makes(cache, "a", mebibyte));
    CHECK(std::distance(fs::directory_iterator(folder / "cache/code"), {}) == 1);
  }
}

TEST_CASE("a writer that is killed at any point leaves a valid cache, and holds up nobody") {
  const Folder folder;
  const DiskCache cache({folder / "cache"});
  for (int round = 0; round < 20; ++round) {
    const std::string name = "a" + std::to_string(round);
    const pid_t writer = in_child([&] {
      cache.get_or_make(digest({name}), name, patience, [&] {
        folder.write(name, "");
        return std::string(4 * mebibyte, 'a');
      });
      return 0;
    });
    REQUIRE(eventually([&] { return fs::exists(folder / name); }));
    ::usleep(static_cast<useconds_t>(round * 700));  // Not a wait: it moves the point of the kill.
    ::kill(writer, SIGKILL);
    status_of(writer);
    for (const DiskCache::Entry& entry : cache.list()) {
      CHECK(entry.label.has_value());
    }
    makes(cache, name, 4 * mebibyte);
    CHECK(cache.clear() > 4 * mebibyte);
  }
}

TEST_CASE("the cache drops what was used least recently, and nothing that isn't its own") {
  const Folder folder;
  const DiskCache cache({folder / "cache", 2500});
  const auto age = [&](const std::string& name, int hours) {
    fs::last_write_time(folder / "cache/code/" + name,
                        fs::file_time_type::clock::now() - std::chrono::hours(hours));
  };
  const Words leftovers{digest({"x"}) + ".lock", ".draft-0123"};
  for (const std::string& name : {std::string("notes.txt"), leftovers[0], leftovers[1]}) {
    folder.write("cache/code/" + name, std::string(5000, 'x'));
    age(name, 9);
  }
  fs::create_directory(folder / "cache/code/" + digest({"directory"}));
  fs::create_symlink("nowhere", folder / "cache/code/" + digest({"link"}));
  ::mkfifo((folder / "cache/code/" + digest({"pipe"})).c_str(), 0600);
  CHECK(makes(cache, "a"));
  CHECK(makes(cache, "b"));
  age(digest({"a"}), 2);
  age(digest({"b"}), 1);
  CHECK_FALSE(makes(cache, "a"));
  CHECK(makes(cache, "c"));
  CHECK(makes(cache, "huge", 5000));
  CHECK_FALSE(makes(cache, "a"));
  CHECK(makes(cache, "b"));
  for (const char* name : {"directory", "link", "pipe"}) {
    CHECK(makes(cache, name));
  }
  cache.clear();
  CHECK(fs::exists(folder / "cache/code/notes.txt"));
  CHECK_FALSE(fs::exists(folder / "cache/code/" + leftovers[0]));
  CHECK_FALSE(fs::exists(folder / "cache/code/" + leftovers[1]));
}

TEST_CASE("the command warms the cache for workers, lists it and clears it") {
  const FreshCache cache;
  const Folder folder;
  const std::string module = write_kernel(folder);
  const Words warm{"cache", "warm", "facts", "T=f32", "n=2,3", "on=false", "--module", module};
  CHECK(run(warm).out == has("T = f32, n = 3, k = 1, on = false  compiled"));
  CHECK(run(warm).out == has("T = f32, n = 2, k = 1, on = false  disk"));
  CHECK(first_call(module) == "[4, 2, 1, 0, 1] disk");

  const std::string jax = cache.path() + "/python/cpu/jax";
  fs::create_directories(jax);
  std::ofstream(jax + "/entry") << "code";
  CHECK(run({"cache", "list"}).out ==
        has("kernel.cpp: the module", "kernel.cpp: facts<T, n, k, on> with T = f32, n = 3", "JAX"));
  CHECK(json(run({"cache", "list", "--json"}).out).items()->size() == 4);
  CHECK(run({"cache", "clear"}).out == has("removed"));
  CHECK(run({"cache", "list", "--json"}).out == "[]\n");
  CHECK(first_call(module) == "[4, 2, 1, 0, 1] compiled");

  CHECK(run({"cache", "warm", "fact", "--module", module}).err == has("no kernel named 'fact'"));
  CHECK(run({"cache", "warm", "facts", "m=3", "--module", module}).err == has("compiled for 'm'"));
  CHECK(run({"cache", "purge"}).status == 2);
  CHECK(run({"cache", "list"}, {"CALLSIGN_CACHE_MIB=1G"}).err == has("CALLSIGN_CACHE_MIB", "1G"));
  CHECK(run({"cache", "warm", "sizes", "b=1", "--module", module}, {"CALLSIGN_CACHE_MIB=0"}).err ==
        has("has not kept"));
}

TEST_SUITE_END();
}  // namespace callsign::test
