#include "support/checks.hpp"

#include <callsign/files.hpp>

namespace callsign::test {
namespace {

Output on_probe(Words arguments) {
  arguments.insert(arguments.end(), {"--module", built("lib/probe.so")});
  return run(arguments);
}

}  // namespace

TEST_SUITE_BEGIN("cli");

TEST_CASE("inspect prints the tree with dtypes, shapes and sizes") {
  const std::string file = source("tests/files/format1.safetensors");
  CHECK(run({"inspect", file}).out == has("\n    dense ", "\n      kernel ", "f32[2,3]", "24 B",
                                          "340282366920938463463374607431768211455",
                                          "4 tensors, 42 B"));
  CHECK(
      to_json(json(run({"inspect", "--json", "--verify", file}).out).as<List>().at(0)) ==
      R"({"path": "params/dense/kernel", "dtype": "f32", "shape": [2, 3], "bytes": 24, "type": "f32[2,3]"})");
  CHECK(run({"inspect", source("examples/digits/digits.npz")}).out ==
        has("images", "f32[1797,64]", "449.2 KiB"));
}

TEST_CASE("call reads and writes all three formats") {
  const Folder folder;
  const Value tensor = Tensor::of<float>({1, 2});
  save(folder / "in.safetensors", Dict{{"a", Dict{{"b", tensor}}}});
  CHECK(on_probe(
            {"call", "probe.echo", "@" + folder / "in.safetensors:a", "--out", folder / "one.npz"})
            .out.empty());
  on_probe({"call", "probe.echo", "@" + folder / "one.npz:b", "--out", folder / "two.npy"});
  on_probe({"call", "probe.echo", "@" + folder / "two.npy", "--out", folder / "three.safetensors"});
  CHECK(load(folder / "three.safetensors") == tensor);
  CHECK(on_probe({"call", "probe.dot", folder / "two.npy", "[1, 2]"}).err == has("write @"));
  CHECK(on_probe({"call", "probe.dot", "@" + folder / "one.npz", "[1, 2]"}).err ==
        has("one.npz:b"));
}

TEST_CASE("a result is never lost to a bad --out") {
  const Folder folder;
  const Gate gate;
  gate.open();
  CHECK(on_probe({"call", "probe.gate", gate.path(), "--out", folder / "absent/r.npy"}).status ==
        2);
  CHECK(gate.arrivals() == 0);
  CHECK(on_probe({"call", "probe.echo", "word", "--out", folder / "r.npy"}).err ==
        has("is str", "r.npy.safetensors instead"));
  CHECK(load(folder / "r.npy.safetensors") == Value("word"));
}

TEST_CASE("map prints results in order, and a failed row with its error") {
  const Folder folder;
  const Output output =
      on_probe({"map", "probe.score", folder.write("rows.csv", "a,note\n6,x\n13,y\n8,z\n"), "b=2",
                "--workers", "2"});
  CHECK(output.status == 1);
  CHECK(output.out == has("{\"row\": 1, \"result\": {\"loss\": 3.0, \"config\": {}}}\n{\"row\": 2, "
                          "\"error\": \"TaskFailed: ",
                          "unlucky\"}\n{\"row\": 3, \"result\": {\"loss\": 4.0"));
  CHECK(output.err == has("ignoring columns", "note", "1 failed"));

  save(folder / "x.npy", Tensor::of<float>({1, 2}));
  const Output mixed = on_probe(
      {"map", "probe.dot", folder.write("rows.tsv", "a\tb\n@x.npy\t[3, 4]\n@x.npy\t[3]\n")});
  CHECK(mixed.status == 2);
  CHECK(mixed.out == has("{\"row\": 1, \"result\": 11.0}", "line 3", "n = 2"));
}

TEST_SUITE_END();
}  // namespace callsign::test
