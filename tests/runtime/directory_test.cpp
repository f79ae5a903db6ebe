#include "support/checks.hpp"

namespace callsign::test {

namespace fs = std::filesystem;

TEST_SUITE_BEGIN("runtime");

TEST_CASE("a cluster's directory and key are private, and made only once") {
  const Folder folder;
  const ClusterDirectory directory(folder / "lab");
  directory.create();
  const std::string fingerprint = directory.key().fingerprint();
  directory.create();
  CHECK(directory.key().fingerprint() == fingerprint);
  CHECK(fs::status(folder / "lab").permissions() == fs::perms::owner_all);
  CHECK(fs::status(folder / "lab/key").permissions() ==
        (fs::perms::owner_read | fs::perms::owner_write));

  fs::permissions(folder / "lab/key", fs::perms::others_read, fs::perm_options::add);
  CHECK(error_of([&] { directory.key(); }) == has("Unauthorized", "chmod 600"));
  fs::permissions(folder / "lab", fs::perms::all);
  CHECK(error_of([&] { directory.key(); }) == has("other users can write"));
}

TEST_CASE("a key and a record of format 1 are read, however they were saved") {
  const Folder folder;
  folder.write("lab/key",
               "\xef\xbb\xbf"
               "callsign-key-1:" +
                   std::string(64, 'a') + "\r\n");
  folder.write(
      "lab/workers/w1.json",
      R"({"format": 1, "id": "w1", "address": "127.0.0.1:9", "key": "k", "pid": 1, "process": "p", "later": 0})");
  folder.write("lab/workers/w2.json", R"({"format": 2})");
  folder.write("lab/workers/w3.json", "{");
  const ClusterDirectory directory(folder / "lab");
  CHECK(directory.key().fingerprint() == "8769c6501821f58262c9f2a3a5576151");

  Words problems;
  const std::vector<WorkerRecord> records = directory.records(&problems);
  REQUIRE(records.size() == 1);
  CHECK(records[0].address == "127.0.0.1:9");
  CHECK_FALSE(records[0].runs_here());
  CHECK(to_json(to_value(problems)) == has("w2.json", "format 2", "w3.json"));
}

TEST_SUITE_END();
}  // namespace callsign::test
