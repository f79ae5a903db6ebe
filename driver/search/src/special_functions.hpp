// Boost.Math is slow to compile, so only special_functions.cpp includes it.
#pragma once

namespace callsign::driver {

double normal_cdf(double x);
double normal_quantile(double share);
double beta_cdf(double a, double b, double x);
double beta_quantile(double a, double b, double share);

}  // namespace callsign::driver
