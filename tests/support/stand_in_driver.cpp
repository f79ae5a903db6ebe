// Stands in for NVIDIA's libcuda.so.1, so that the executor's bookkeeping can be tested on a host
// with no GPU. Its "device" memory is the host's, and it runs no kernel. It is compiled against the
// toolkit's cuda.h, so its names and prototypes are the real ones.
//
// It has one sm_86 device of 64 MiB, and writes each upload's size to the file $STAND_IN_LOG.
#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <vector>

namespace {

constexpr std::size_t capacity = 64U << 20U;
std::size_t used = 0;
CUresult stuck = CUDA_SUCCESS;

std::map<CUdeviceptr, std::vector<char>>& blocks() {
  static auto* const all = new std::map<CUdeviceptr, std::vector<char>>();
  return *all;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

/// Does what a kernel's bad access would.
void stand_in_fault() { stuck = CUDA_ERROR_ILLEGAL_ADDRESS; }

CUresult cuInit(unsigned /*flags*/) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible == nullptr || std::strcmp(visible, "0") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult error, const char** text) {
  *text =
      error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_ILLEGAL_ADDRESS";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "says the stand-in";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 : 0;
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 6 : *value;
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  *bytes = capacity;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* /*context*/, CUdevice /*device*/) {
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext /*context*/) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return stuck; }
CUresult cuStreamCreate(CUstream* /*stream*/, unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr* data, std::size_t bytes) {
  if (bytes == 0 || bytes > capacity - used) {
    return bytes == 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_OUT_OF_MEMORY;
  }
  used += bytes;
  std::vector<char> block(bytes, '\x55');
  *data = reinterpret_cast<CUdeviceptr>(block.data());
  blocks()[*data] = std::move(block);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr data) {
  used -= blocks().at(data).size();
  blocks().erase(data);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr data, unsigned char value, std::size_t bytes,
                         CUstream /*stream*/) {
  std::memset(blocks().at(data).data(), value, bytes);
  return stuck;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  std::ofstream(std::getenv("STAND_IN_LOG"), std::ios::app) << bytes << '\n';
  std::memcpy(blocks().at(to).data(), from, bytes);
  return stuck;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  std::memcpy(to, blocks().at(from).data(), bytes);
  return stuck;
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
