#include "special_functions.hpp"

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/erf.hpp>

#include <numbers>

namespace callsign::driver {
namespace {

namespace policies = boost::math::policies;

using InDoubles = policies::policy<policies::promote_double<false>,
                                   policies::overflow_error<policies::ignore_error>,
                                   policies::evaluation_error<policies::ignore_error>>;

}  // namespace

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

double normal_quantile(double share) {
  return -std::numbers::sqrt2 * boost::math::erfc_inv(2 * share, InDoubles());
}

double beta_cdf(double a, double b, double x) { return boost::math::ibeta(a, b, x, InDoubles()); }

double beta_quantile(double a, double b, double share) {
  return boost::math::ibeta_inv(a, b, share, InDoubles());
}

}  // namespace callsign::driver
