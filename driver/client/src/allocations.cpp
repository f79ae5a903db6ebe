#include "allocations.hpp"

#include "tensor_over.hpp"

#include <unistd.h>

#include <system_error>

namespace callsign::driver {

struct Allocations::Allocation {
  DType dtype;
  Shape shape;
  os::Descriptor segment;
  std::shared_ptr<std::byte> memory;
  std::size_t offset;
  std::size_t size;

  std::mutex mutex{};
  /// These two are set when the tensor is first passed to a call.
  wire::Payload sealed{};
  std::shared_ptr<detail::Referent> referent{};

  /// Returns false if the segment can't be sealed, such as when a forked child also maps it.
  bool seal(const Tensor& tensor) {
    const wire::Payload encoded = wire::encode_value(tensor);
    const os::Buffer& head = encoded.piece(0);
    std::memcpy(memory.get(), head.data.get(), head.size);
    os::Descriptor file = std::move(segment);
    os::remap_copy_on_write(memory.get(), size, file.get());
    try {
      os::seal(file.get());
    } catch (const std::system_error&) {
      return false;
    }
    sealed = wire::Payload::of_segment(std::move(file));
    return true;
  }
};

Tensor Allocations::allocate(DType dtype, Shape shape) {
  const std::size_t bytes = detail::TensorOver::bytes_for(dtype, shape);
  if (bytes <= bounds::max_inline_bytes) {
    return Tensor::zeros(dtype, std::move(shape));
  }
  // Size the payload with no data: every dtype's header is as long, and encoding reads only bools.
  const std::shared_ptr<const void> nowhere(std::make_shared<int>(), nullptr);
  const Tensor outline =
      Tensor::borrow(dtype == DType::boolean ? DType::u8 : dtype, shape, nowhere);
  const std::size_t size = wire::encode_value(outline).size();
  os::Descriptor segment = os::make_segment("callsign-tensor");
  os::checked(::ftruncate(segment.get(), static_cast<off_t>(size)), "size shared memory");
  std::shared_ptr<std::byte> memory = os::map_writable(segment.get(), size);
  std::byte* elements = memory.get() + (size - bytes);
  const std::shared_ptr<Allocation> allocation(
      new Allocation{dtype, shape, std::move(segment), std::move(memory), size - bytes, size});

  const std::lock_guard lock(mutex_);
  std::erase_if(by_address_, [](const auto& entry) { return entry.second.expired(); });
  by_address_[elements] = allocation;
  any_ = true;
  return detail::TensorOver::writable(dtype, std::move(shape), {allocation, elements});
}

std::shared_ptr<detail::Referent> Allocations::stand_in(const Tensor& tensor, const Put& put) {
  std::unique_lock lock(mutex_);
  const auto found = by_address_.find(tensor.data());
  const std::shared_ptr<Allocation> allocation =
      found != by_address_.end() ? found->second.lock() : nullptr;
  lock.unlock();
  if (!allocation || allocation->dtype != tensor.dtype() || allocation->shape != tensor.shape()) {
    return nullptr;
  }
  const std::lock_guard its_lock(allocation->mutex);
  if (allocation->segment) {
    allocation->referent = allocation->seal(tensor) ? put(allocation->sealed) : nullptr;
  } else if (allocation->referent &&
             std::memcmp(allocation->sealed.piece(0).data.get() + allocation->offset, tensor.data(),
                         tensor.byte_size()) != 0) {
    allocation->referent.reset();
  }
  return allocation->referent;
}

}  // namespace callsign::driver
