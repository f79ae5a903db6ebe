#include "transport/address.hpp"
#include "support/checks.hpp"

namespace callsign::test {
TEST_SUITE_BEGIN("runtime");

TEST_CASE("an address is checked before ZeroMQ can misread it") {
  CHECK(transport::Address::parse("[::1]:80").text() == "[::1]:80");
  CHECK(transport::Address::parse("node-1.lab").port == 0);
  for (const char* bad :
       {"", ":1", "a:70000", "a:-1", "a:", "a:1x", "tcp://a:1", "a;b:1", "::1", "[::1]80"}) {
    CHECK(error_of([&] { transport::Address::parse(bad); }) == has("BadOption", "HOST:PORT"));
  }
}

TEST_CASE("an address to listen on may lack its host, and have a range of ports") {
  const auto read = [](const char* text) {
    const auto address = transport::Address::parse_own(text);
    return address.text() + " " + std::to_string(address.last_port);
  };
  CHECK(read(":7000-7010") == ":7000 7010");
  CHECK(read("ib-0") == "ib-0:0 0");
  CHECK(read("[::]:9") == "[::]:9 9");
  for (const char* wrong : {":9-8", ":1-70000", "a:", ":0-9", "::"}) {
    CHECK(error_of([&] { read(wrong); }) == has("BadOption", wrong));
  }
}

TEST_SUITE_END();
}  // namespace callsign::test
