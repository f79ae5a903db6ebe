#include "transport/bulk_stream.hpp"

#include <sys/socket.h>

namespace callsign::transport {
namespace {

/// Small enough to stay in the CPU's cache between decrypting and storing.
constexpr std::size_t step_bytes = 256 * kibibyte;
constexpr std::size_t turn_bytes = 2 * step_bytes;

}  // namespace

void BulkStream::start(const std::string& key, const std::string& token) try {
  is_worker_ = token.empty();
  tls_.emplace(socket_.get(), key, token);
  pump();
} catch (const std::exception&) {
  fail();
}

void BulkStream::receive_into(const wire::Landing::Site& site) {
  site_ = site;
  pump();
}

void BulkStream::send(wire::BulkPayload payload) {
  if (tls_) {
    const Header header{payload.payload.size(), payload.is_arguments ? 1U : 0U, payload.object};
    outgoing_.push_back({header, std::move(payload.payload)});
    pump();
  }
}

void BulkStream::close() {
  readable_.reset();
  writable_.reset();
  tls_.reset();
  landing_.reset();
  outgoing_.clear();
  // A forked child may have a copy of the descriptor.
  ::shutdown(socket_.get(), SHUT_RDWR);
  socket_ = {};
}

void BulkStream::fail() {
  close();
  tell_([](const BulkLink::Callbacks& owner) { owner.ended(); });
}

EventLoop::Callback BulkStream::pump_later() {
  return [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->pump();
    }
  };
}

void BulkStream::pump() try {
  if (!tls_) {
    return;
  }
  const bool is_open = shake_hands() && site_;
  const bool has_more_to_read = is_open && read_some();
  const bool has_more_to_write = is_open && write_some();
  // Until a worker has accepted the link, what arrives stays unread.
  if (has_shaken_hands_ && !site_) {
    readable_.reset();
  } else if (!readable_) {
    readable_ = thread_.when_readable(socket_.get(), pump_later());
  }
  if (!tls_->awaits_room()) {
    writable_.reset();
  } else if (!writable_) {
    writable_ = thread_.when_writable(socket_.get(), pump_later());
  }
  if ((has_more_to_read || has_more_to_write) && !std::exchange(is_pump_posted_, true)) {
    thread_.post([self = shared_from_this()] {
      self->is_pump_posted_ = false;
      self->pump();
    });
  }
} catch (const std::exception&) {
  fail();
}

bool BulkStream::shake_hands() {
  if (!has_shaken_hands_ && tls_->shake_hands()) {
    has_shaken_hands_ = true;
    if (is_worker_) {
      tell_([token = tls_->identity()](const BulkLink::Callbacks& owner) { owner.opened(token); });
    }
  }
  return has_shaken_hands_;
}

/// Reads until the bytes are filled, or no more have come.
std::size_t BulkStream::read_into(std::span<std::byte> bytes) {
  std::size_t filled = 0;
  for (std::size_t count = 1; count > 0 && filled < bytes.size(); filled += count) {
    count = tls_->read(bytes.subspan(filled));
  }
  return filled;
}

bool BulkStream::read_some() {
  for (std::size_t done = 0; done < turn_bytes;) {
    if (!landing_) {
      header_bytes_read_ +=
          read_into(std::as_writable_bytes(std::span(&incoming_, 1)).subspan(header_bytes_read_));
      if (header_bytes_read_ < sizeof incoming_) {
        return false;
      }
      done += std::exchange(header_bytes_read_, 0);
      begin_payload();
      continue;
    }
    std::span<std::byte> room = landing_->room();
    if (room.empty()) {
      scratch_.resize(step_bytes);
      room = scratch_;
    }
    room = room.first(std::min<std::uint64_t>(landing_->missing(), step_bytes));
    const std::size_t count = read_into(room);
    landing_->write(room.first(count));
    if (count < room.size()) {
      return false;
    }
    done += count;
    if (landing_->missing() == 0) {
      tell_([whole = landing_->finish(), size = landing_->size()](
                const BulkLink::Callbacks& owner) { owner.arrived(whole, size); });
      landing_.reset();
    }
  }
  return true;
}

void BulkStream::begin_payload() {
  if (incoming_.size == 0) {
    if (!is_worker_) {
      tell_([](const BulkLink::Callbacks& owner) { owner.opened(""); });
    }
    return;
  }
  landing_.emplace(*site_, incoming_.size, incoming_.is_arguments != 0);
  if (const wire::Payload unfinished =
          incoming_.object && incoming_.size >= bounds::least_relayed_bytes ? landing_->unfinished()
                                                                            : wire::Payload();
      !unfinished.empty()) {
    tell_([name = incoming_.object, unfinished](const BulkLink::Callbacks& owner) {
      owner.arriving(name, unfinished);
    });
  }
}

bool BulkStream::write_some() {
  for (std::size_t done = 0; done < turn_bytes;) {
    // A worker may leave once its results are sent, so none may be left in this process's buffer.
    if (is_sent_but_buffered_) {
      if (!tls_->flush()) {
        return false;
      }
      is_sent_but_buffered_ = false;
      tell_([](const BulkLink::Callbacks& owner) { owner.sent(); });
    }
    const std::span<const std::byte> bytes =
        outgoing_.empty() ? std::span<const std::byte>() : unwritten();
    if (bytes.empty()) {
      tls_->flush();
      return false;
    }
    const std::size_t count = tls_->write(bytes);
    if (count == 0) {
      return false;
    }
    done += count;
    advance(count);
  }
  return true;
}

std::span<const std::byte> BulkStream::unwritten() {
  const Outgoing& first = outgoing_.front();
  if (piece_ == 0) {
    return std::as_bytes(std::span(&first.header, 1)).subspan(offset_);
  }
  std::span<const std::byte> bytes = first.payload.piece(piece_ - 1).bytes();
  if (wire::Growth* growth = first.payload.growth()) {
    const wire::Growth::Filled filled = growth->filled_or_wait(
        offset_, [post = thread_.poster(), pump = pump_later()] { post(pump); });
    if (!filled) {
      throw Unreachable("the object that it passes on was cut short");
    }
    bytes = bytes.first(*filled);
  }
  return bytes.subspan(offset_);
}

void BulkStream::advance(std::size_t count) {
  const wire::Payload& payload = outgoing_.front().payload;
  const auto piece_size = [&] {
    return piece_ == 0 ? sizeof(Header) : payload.piece(piece_ - 1).size;
  };
  for (offset_ += count; piece_ <= payload.piece_count() && offset_ == piece_size(); offset_ = 0) {
    ++piece_;
  }
  if (piece_ > payload.piece_count()) {
    // An empty one is the greeting.
    is_sent_but_buffered_ = !payload.empty();
    piece_ = 0;
    outgoing_.pop_front();
  }
}

}  // namespace callsign::transport
