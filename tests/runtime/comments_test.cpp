#include "text/comments.hpp"
#include "support/checks.hpp"

namespace callsign::test {

TEST_SUITE_BEGIN("runtime");

TEST_CASE("Python loses its comments and docstrings, and keeps what only looks like them") {
  const auto script = [](const char* text) { return python_without_comments(text, RunAs::script); };
  CHECK(script("'''Doc.\r\n'''\r\n\r\nx = f(1,  # it's (\r\n  # more\r\n  2)#)") ==
        "x = f(1,\n  2)\n");
  for (const char* code : {"x = '\\'# a'\n", "x = \"\"\"\n# a\n\n\"\"\"\n", "f\"{x[\"#\"]} a\"\n",
                           "'Usage'\nprint(__doc__)\n", "'a'.join(x)\n", "x = (\n'a'\n)\n"}) {
    CHECK(script(code) == code);
  }
}

TEST_CASE("a module loses its main block, and nothing after it") {
  const char* text = "if __name__ == '__main__':\n  f(\n1)\n# a\n  g()\nelse:\n  h()\nx = 1\n";
  CHECK(python_without_comments(text, RunAs::module) == "else:\n  h()\nx = 1\n");
  CHECK(python_without_comments(text, RunAs::script) == has("g()"));
}

TEST_CASE("C++ loses its comments, and keeps what only looks like them") {
  CHECK(cpp_without_comments("// a\n\n  int x = 1'0; /* it's\n */ int y; // b'\r\n") ==
        "int x = 1'0; int y;\n");
  for (const char* code :
       {"f(\"\\\"// a\");\n", "f('\"', \"//\");\n", "R\"x()\"\n  // a\n)x\";\n"}) {
    CHECK(cpp_without_comments(code) == code);
  }
}

TEST_CASE("a shell script loses whole lines of comment, unless it has a here-document") {
  CHECK(script_without_comments("#!/bin/sh\n # a\n\necho $#\n") == "#!/bin/sh\necho $#\n");
  CHECK(script_without_comments("cat <<E\n# a\nE\n") == has("# a"));
}

TEST_SUITE_END();
}  // namespace callsign::test
