#pragma once

#include <callsign/kernel.hpp>

/// Sets `out`, which may be `in`, to e^(in - highest). Returns the sum of that.
template <class Out, class In, class T>
T exponentiate(const Out& out, const In& in, T highest) {
  transform(
      out, [highest](auto x) { return callsign::exp(x - highest); }, in);
  return callsign::sum(out);
}

template <class Row, class T>
void divide(const Row& row, T total) {
  transform(
      row, [share = 1 / total](auto x) { return x * share; }, row);
}
