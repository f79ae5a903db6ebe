// How a node passes a driver's replies to an executor: one packet each, on a socket of their own,
// so that a thread can wait for them while the task runs. Large payloads go as descriptors.
#pragma once

#include "wire/messages.hpp"

namespace callsign::worker {

/// Returns false if the socket is full. A payload that the host has no memory for arrives empty.
bool send_reply(int socket, const wire::Reply& reply);
/// Empty if none is waiting. Large payloads are mapped copy-on-write.
std::optional<wire::Reply> receive_reply(int socket);

}  // namespace callsign::worker
