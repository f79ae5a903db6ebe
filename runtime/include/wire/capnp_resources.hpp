// Resources to and from a list of schema::Resource. Only codecs include this.
#pragma once

#include "resources.hpp"
#include "text/utf8.hpp"
#include "wire/capnp.hpp"

#include <signature.capnp.h>

namespace callsign::wire {

inline void write_resources(const Resources& resources,
                            capnp::List<schema::Resource>::Builder out) {
  unsigned at = 0;
  for (const auto& [name, amount] : resources) {
    out[at].setName(name);
    out[at++].setAmount(amount);
  }
}

inline Resources read_resources(capnp::List<schema::Resource>::Reader in) {
  // Far more than any host has, and small enough that sums of many don't overflow.
  constexpr std::uint64_t max_amount = std::uint64_t{1} << 50U;
  if (in.size() > bounds::max_resource_kinds) {
    throw BadMessage("there are too many kinds of resource");
  }
  Resources resources;
  for (const auto entry : in) {
    if (entry.getName().size() > bounds::max_resource_name_bytes) {
      throw BadMessage("a resource's name is too long");
    }
    set_amount(resources, mend_utf8(text_of(entry.getName())),
               std::min(entry.getAmount(), max_amount));
  }
  return resources;
}

}  // namespace callsign::wire
