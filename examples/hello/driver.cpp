#include <callsign/cluster.hpp>

#include <iostream>

int main(int argc, char** argv) try {
  const auto cluster = callsign::Cluster::local({.modules = {argc > 1 ? argv[1] : "stats.cpp"}});
  const auto mean = cluster.function<double(callsign::Tensor)>("stats.mean");
  std::cout << mean.submit(callsign::Tensor::of<float>({1, 2, 3, 4})).get() << '\n';
} catch (const callsign::Error& error) {
  std::cerr << error.name() << ": " << error.what() << '\n';
  return 1;
}
