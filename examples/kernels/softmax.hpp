#pragma once

#include <callsign/kernel.hpp>

/// `out` may be `in`. Returns the logarithm of the sum of the exponentials.
template <class Out, class In>
auto softmax_row(const Out& out, const In& in) {
  const auto highest = callsign::max(in);
  transform(
      out, [highest](auto x) { return callsign::exp(x - highest); }, in);
  const auto total = callsign::sum(out);
  transform(
      out, [share = 1 / total](auto x) { return x * share; }, out);
  return highest + callsign::log(total);
}
