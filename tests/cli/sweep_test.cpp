#include "support/checks.hpp"

#include <csignal>

namespace callsign::test {
namespace {

Output sweep(const std::string& text, Words flags) {
  const Folder folder;
  flags.insert(flags.begin(), {"sweep", folder.write("s.yaml", text)});
  return run(flags);
}

Output dry_run(const std::string& parameters) {
  return sweep("method: grid\nparameters:\n" + parameters, {"--dry-run"});
}

Output sweep_probe(const std::string& text) {
  return sweep("function: probe.score\nmethod: grid\n" + text,
               {"--json", "--cpus", "1", "--module", built("lib/probe.so")});
}

std::string column(const Value& outcome, const char* key) {
  List cells;
  for (const Value& trial : *outcome.at("trials").items()) {
    cells.push_back(trial.at(key));
  }
  return to_json(cells);
}

}  // namespace

TEST_SUITE_BEGIN("sweep");

TEST_CASE("the example reaches 97% with vector code, and a second run compiles nothing") {
  const Folder folder;
  const Words command{"sweep",     source("examples/digits/sweep.yaml"),
                      "--module",  source("examples/digits/mlp.cpp"),
                      "--workers", "2"};
  const Words environment{"CALLSIGN_CACHE=" + folder / "cache"};
  const Output first = run(command, environment);
  REQUIRE(first.status == 0);
  CHECK(first.err == has("compiling", "12 trials on 2 workers", "[12/12]"));
  CHECK(first.out == has("trial  hidden  rate", "kernels: 3 compiled, 9 found in the cache"));
  CHECK(std::stod(first.out.substr(first.out.find("best accuracy ") + 14)) >= 0.97);

  const Output second = run(command, environment);
  CHECK(second.out == has("kernels: 0 compiled, 12 found in the cache"));
  CHECK(second.err != has("compiling"));

  const std::string misspelt = folder.write(
      "s.yaml", "method: grid\nmetric: {name: acuracy}\nparameters: {hidden: {value: 8}}");
  CHECK(run({"sweep", misspelt, "--function", "mlp.train", "--module",
             source("examples/digits/mlp.cpp")},
            environment)
            .err == has("s.yaml:2", "no metric acuracy"));

#if defined(__x86_64__)
  int vectorised = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "cache/code")) {
    const std::string contents = os::read_file(entry, 16 * mebibyte);
    const std::string code =
        run_program({"objdump", "-d",
                     folder.write("kernel.so", contents.substr(std::min(contents.find("\177ELF"),
                                                                        contents.size())))})
            .out;
    vectorised += code == has(__builtin_cpu_supports("fma") ? "vfmadd231ps" : "mulps") ? 1 : 0;
  }
  CHECK(vectorised == 3);
#endif
}

TEST_CASE("a dry run prints the grid, with the last parameter changing fastest") {
  CHECK(dry_run("  a: {values: [x, 2]}\n  n:\n    parameters:\n      b: {min: 1, max: 2}\n      c: "
                "{value: [true]}\n")
            .out ==
        R"({"a": "x", "n": {"b": 1, "c": [true]}}
{"a": "x", "n": {"b": 2, "c": [true]}}
{"a": 2, "n": {"b": 1, "c": [true]}}
{"a": 2, "n": {"b": 2, "c": [true]}}
)");
  CHECK(dry_run("  a: {distribution: q_uniform, min: 0.1, max: 0.4, q: 0.1}").out ==
        "{\"a\": 0.1}\n{\"a\": 0.2}\n{\"a\": 0.3}\n");
  CHECK(dry_run("  a: {value: [1e-4, '1e-4', 010, no, 1.0, ~, 1.2.3]}").out ==
        "{\"a\": [0.0001, \"1e-4\", 10, \"no\", 1.0, null, \"1.2.3\"]}\n");
  CHECK(sweep("method: grid\nparameters: {a: {min: 1, max: 1000000000000}, b: {min: 0, max: "
              "1000000000000}}",
              {"--dry-run", "--trials", "1"})
            .out == "{\"a\": 1, \"b\": 0}\n");
}

TEST_CASE("JSON, and files saved on Windows, read the same") {
  const std::string windows =
      "method: grid\r\nprogram: train.py\r\nparameters:\r\n  a:\r\n    value: x\r\n";
  for (const std::string& text :
       {std::string(R"({"method": "grid", "parameters": {"a": {"value": "x"}}})"),
        "\xef\xbb\xbf" + windows}) {
    CHECK(sweep(text, {"--dry-run"}).out == "{\"a\": \"x\"}\n");
  }
  const std::string wide = "\xff\xfe" + utf16(windows, false);
  CHECK(sweep(wide, {"--dry-run", "--encoding", "UTF-16"}).out == "{\"a\": \"x\"}\n");
  CHECK(sweep(wide, {"--dry-run"}).err == has(":1: this is not text in UTF-8", "--encoding"));
}

TEST_CASE("a mistake is reported with its line before any trial starts") {
  const auto refusal = [](const Output& output) {
    return output.status == 2 && output.out.empty() && output.err != has("[1/") ? output.err
                                                                                : "it ran";
  };
  CHECK(refusal(dry_run("  a: {valeus: [1]}")) == has("s.yaml:3", "did you mean values"));
  CHECK(refusal(dry_run("  a: {values: []}")) == has("s.yaml:3", "at least one"));
  CHECK(refusal(dry_run("  a: {min: 2, max: 1}")) == has("s.yaml:3", "empty"));
  CHECK(refusal(dry_run("  a: {min: 0.1, max: 1}")) == has("continuous"));
  CHECK(refusal(dry_run("  a: {value: 1}\n  a: {value: 2}")) == has("s.yaml:4", "twice"));
  CHECK(refusal(dry_run("  a: {value: [}")) == has("BadFile", "s.yaml:3"));
  CHECK(refusal(dry_run("  a: &loop {value: [*loop]}")) == has("levels"));
  CHECK(refusal(sweep("", {})) == has("a sweep file is a mapping"));
  CHECK(refusal(sweep_probe("metric: {name: loss, goal: minimise}\nparameters: {a: {value: 1}}")) ==
        has("s.yaml:3", "minimize or maximize"));
  CHECK(refusal(sweep_probe("parameters:\n  b: {value: 1}\n  a: {values: [1, two]}")) ==
        has("SignatureMismatch", "s.yaml:5", "got str \"two\""));
  CHECK(refusal(sweep_probe("inputs: {b: '@absent.npy'}\nparameters: {a: {value: 1}}")) ==
        has("s.yaml:3", "absent.npy"));
  CHECK(refusal(sweep("method: grid\nparameters:\n  a: {value: 1}\n  bb: {value: 1}",
                      {"--function", "probe.add", "--module", built("lib/probe.so")})) ==
        has("s.yaml:4", "no parameter bb"));
}

TEST_CASE("a mistake in a search is reported with its line") {
  const auto refusal = [](const std::string& text) {
    const Output output = sweep("method: random\nparameters:\n" + text, {"--dry-run"});
    return output.status == 2 ? output.err : "it ran";
  };
  CHECK(refusal("  a: {distribution: log_unifrom, min: 1, max: 2}") ==
        has("s.yaml:3", "did you mean log_uniform"));
  CHECK(refusal("  a: {distribution: log_uniform_values, min: 0, max: 2}") ==
        has("min of a must be above 0"));
  CHECK(refusal("  a: {distribution: normal, sigma: 0}") == has("sigma of a must be above 0"));
  CHECK(refusal("  a: {min: 1.5, max: 1}") == has("s.yaml:3", "empty"));
  CHECK(refusal("  a: {values: [1, 2], probabilities: [0.5, 0.9]}") == has("sum to 1"));
  CHECK(refusal("  a: {value: 1}\n  b: {value: 1, when: {a: 2}}") ==
        has("s.yaml:4", "2 is not one of"));
  CHECK(refusal("  a: {value: 1, when: {b: 1}}\n  b: {value: 1, when: {a: 1}}") == has("circle"));
  CHECK(refusal("  a: {value: 1}\nearly_terminate: {type: hyperband, min_iter: 1}") ==
        has("s.yaml:4", "needs a metric"));
  CHECK(refusal("  a: {value: 1}\nmetric: {name: m}\nearly_terminate: {type: hyperband}") ==
        has("s.yaml:5", "min_iter"));
  CHECK(refusal("  a: {value: 1}\n---\nrun_cap: 1") == has("s.yaml:5", "second document"));
  CHECK(refusal("  a:\u00a0{value: 1}\n  b: {value: 1}") == has("s.yaml:3", "no-break space"));
  CHECK(refusal("\ta: {value: 1}") == has("s.yaml:3", "tab"));
}

TEST_CASE("settings that are likely to be slips get a notice") {
  CHECK(sweep("method: random\nparameters: {r: {distribution: log_uniform, min: 1e-4, max: 1}}",
              {"--dry-run"})
            .err == has("s.yaml:2", "from 1 to 2.718"));
  CHECK(sweep_probe(
            "metric: {name: loss}\nparameters: {a: {value: 1}}\nearly_terminate: {type: median}")
            .err == has("never reported loss"));
}

TEST_CASE("a grid has each conditional point once") {
  CHECK(dry_run("  o: {value: a}\n  g: {when: {o: a}, parameters: {o: {value: b}}}").out ==
        "{\"o\": \"a\", \"g\": {\"o\": \"b\"}}\n");
  CHECK(dry_run("  m: {values: [1, 2], when: {o: [sgd]}}\n  o: &o {values: [sgd, adam]}\n  p: {<<: "
                "*o, values: [1_000]}")
            .out ==
        R"({"o": "sgd", "m": 1, "p": 1000}
{"o": "sgd", "m": 2, "p": 1000}
{"o": "adam", "p": 1000}
)");
}

TEST_CASE("a private worker on this host gets the launcher's settings") {
  const Output output =
      sweep("function: probe.score\nmethod: grid\nparameters: {a: {value: 1}}",
            {"--module", built("lib/probe.so"), "--listen", "no-such-interface0"});
  CHECK(output.status != 0);
  CHECK(output.err == has("no-such-interface0"));
}

TEST_CASE("a bad trial costs one trial, and never wins") {
  const Output output = sweep_probe(
      "metric: {name: loss}\nparameters: {a: {values: [-4, 13]}, b: {values: [0, 2]}, other: "
      "{value: x}}");
  const Value outcome = json(output.out);
  CHECK(output.status == 1);
  CHECK(column(outcome, "state") == R"(["failed", "complete", "failed", "failed"])");
  CHECK(column(outcome, "error") == has("the metric loss is -inf", "unlucky"));
  CHECK(to_json(outcome.at("best").at("result")) == R"({"loss": -2.0, "config": {"other": "x"}})");

  const Output hopeless = sweep_probe("metric: {name: lost}\nparameters: {a: {value: 1}}");
  CHECK(hopeless.status == 1);
  CHECK(hopeless.err == has("no metric \"lost\"", "\"loss\""));
}

TEST_CASE("Ctrl-C ends a sweep with a report of what was done") {
  const Folder folder;
  const Gate gate;
  const std::string file = folder.write(
      "s.yaml", "function: probe.gate\nmethod: grid\nparameters: {path: {values: ['', " +
                    gate.path() + "]}}");
  const os::Pipe report = os::make_pipe();
  os::Process command({.arguments = {built("bin/callsign"), "sweep", file, "--json", "--cpus", "1",
                                     "--module", built("lib/probe.so"), "--grace", "0.1"},
                       .descriptors = {-1, report.writer.get(), -1}});
  gate.await_arrival();
  command.signal(SIGINT);
  REQUIRE(command.wait_until(Clock::now() + patience).value_or(os::ExitStatus()).signal == SIGINT);
  std::string text;
  os::read_some(report.reader.get(), text);
  CHECK(column(json(text), "number") == "[0, 1]");
  CHECK(column(json(text), "state") == R"(["complete", "pending"])");
}

TEST_CASE("a sweep stops at its cap or its target") {
  CHECK(column(json(sweep_probe("run_cap: 2\nparameters: {a: {min: 1, max: 9}}").out), "number") ==
        "[0, 1]");
  const Value outcome = json(sweep_probe("metric: {name: loss, goal: maximize, target: "
                                         "3}\nparameters: {a: {min: 1, max: 1000000000}}")
                                 .out);
  CHECK(column(outcome, "value") == "[1.0, 2.0, 3.0]");
}

TEST_CASE("a sweep's resources go to each trial, and a wrong amount is pointed at") {
  const Folder folder;
  const std::string start =
      "function: probe.resources\nmethod: grid\nparameters: {path: {value: ''}}\n";
  const auto sweep = [&](const std::string& resources) {
    return run({"sweep", folder.write("s.yaml", start + "resources: " + resources), "--module",
                built("lib/probe.so"), "--gpus", "1", "--resource", "licence=1", "--json"});
  };
  CHECK(sweep("{gpus: 0.5, memory_mib: 64, custom: {licence: 1}}").out == has("0.375"));
  CHECK(sweep("{gpus: 1.5}").err == has("s.yaml:4", "share of one"));
}

TEST_SUITE_END();
}  // namespace callsign::test
