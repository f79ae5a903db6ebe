// The functions that a worker offers, and their form on the wire (schemas/signature.capnp).
#pragma once

#include "signature/signature.hpp"
#include "wire/payload.hpp"

#include <vector>

namespace callsign {

struct CatalogEntry {
  Signature signature;
  std::string build;
  std::string module;
  bool is_kernel = false;
};

using Catalog = std::vector<CatalogEntry>;

wire::Payload encode_catalog(const Catalog& catalog);
/// Throws BadMessage.
Catalog decode_catalog(const wire::Payload& payload);

}  // namespace callsign
