#pragma once

#include "signature/signature.hpp"

#include <callsign/cluster.hpp>

namespace callsign::cli {

/// Reads VALUE and key=VALUE words: JSON, a bare word or @file. The signature settles what the
/// text leaves open, such as whether [1, 2] is a list or a tensor.
Arguments read_arguments(const Signature& signature, const std::vector<std::string>& words);

}  // namespace callsign::cli
