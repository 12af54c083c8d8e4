// A device plugin for Paddle with two accelerators that are not there.
// Their memory is the host's, and with no kernels of their own every operator falls back to the CPU.
// Ranks talk over Unix sockets, through rank 0.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "paddle/phi/backends/device_ext.h"

struct C_CCLComm_st {
  size_t ranks, rank;
  std::vector<int> sockets;  // by the rank at the other end
};

namespace {

constexpr size_t kDevices = 2;
constexpr size_t kMemory = size_t{8} << 30;
thread_local int current_device = 0;
char the_handle;  // every stream and event, as all work is done by the time a call returns

template <class... Arguments>
C_Status Succeed(Arguments...) { return C_SUCCESS; }

template <class Handle>
C_Status Create(C_Device, Handle* handle) {
  *handle = reinterpret_cast<Handle>(&the_handle);
  return C_SUCCESS;
}

template <size_t value, class... Ignored>
C_Status Answer(Ignored..., size_t* answer) {
  *answer = value;
  return C_SUCCESS;
}

C_Status Allocate(C_Device, void** memory, size_t size) {
  return posix_memalign(memory, 64, size) ? C_FAILED : C_SUCCESS;
}

C_Status Free(C_Device, void* memory, size_t) {
  free(memory);
  return C_SUCCESS;
}

template <class... Ignored>
C_Status Copy(Ignored..., void* to, const void* from, size_t size) {
  memmove(to, from, size);
  return C_SUCCESS;
}

size_t SizeOf(C_DataType type) {
  switch (type) {
    case BOOL: case UINT8: case INT8: return 1;
    case UINT16: case INT16: case FLOAT16: case BFLOAT16: return 2;
    case UINT32: case INT32: case FLOAT32: return 4;
    default: return 8;
  }
}

C_Status NewGroup(C_CCLRootId* id) {
  static int groups = 0;
  memset(id->data, 0, id->sz);
  snprintf(static_cast<char*>(id->data), id->sz, "ppcore-stand-in-%d-%d", getpid(), groups++);
  return C_SUCCESS;
}

C_Status Join(size_t ranks, C_CCLRootId* id, size_t rank, C_CCLComm* comm) {
  sockaddr_un name{AF_UNIX};
  strcpy(name.sun_path + 1, static_cast<char*>(id->data));  // an abstract name, which leaves no file
  auto* address = reinterpret_cast<sockaddr*>(&name);
  auto& sockets = (*comm = new C_CCLComm_st{ranks, rank, std::vector<int>(ranks)})->sockets;
  int own = sockets[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (rank > 0) {
    while (connect(own, address, sizeof name)) usleep(10000);
    return write(own, &rank, sizeof rank) == sizeof rank ? C_SUCCESS : C_FAILED;
  }
  if (bind(own, address, sizeof name) || listen(own, ranks)) return C_FAILED;
  for (size_t joined = 1, other; joined < ranks; ++joined) {
    int peer = accept(own, nullptr, nullptr);
    if (read(peer, &other, sizeof other) != sizeof other) return C_FAILED;
    sockets[other] = peer;
  }
  return C_SUCCESS;
}

template <class Call>
bool InFull(Call call, int socket, char* bytes, size_t size) {
  for (ssize_t done; size; bytes += done, size -= done) {
    done = TEMP_FAILURE_RETRY(call(socket, bytes, size, MSG_NOSIGNAL));
    if (done <= 0) return false;  // that rank is lost
  }
  return true;
}

// Every collective is made of this one.
C_Status AllGather(void* own, void* all, size_t count, C_DataType type, C_CCLComm comm, C_Stream) {
  size_t size = count * SizeOf(type), total = size * comm->ranks;
  char* bytes = static_cast<char*>(all);
  bool ok = true;
  if (comm->rank > 0) {
    ok = InFull(send, comm->sockets[0], static_cast<char*>(own), size) && InFull(recv, comm->sockets[0], bytes, total);
  } else {
    memmove(all, own, size);
    for (size_t rank = 1; rank < comm->ranks; ++rank) ok &= InFull(recv, comm->sockets[rank], bytes + rank * size, size);
    for (size_t rank = 1; rank < comm->ranks; ++rank) ok = ok && InFull(send, comm->sockets[rank], bytes, total);
  }
  return ok ? C_SUCCESS : C_FAILED;
}

C_Status Broadcast(void* buffer, size_t count, C_DataType type, size_t root, C_CCLComm comm, C_Stream stream) {
  size_t size = count * SizeOf(type);
  std::vector<char> all(size * comm->ranks);
  C_Status status = AllGather(buffer, all.data(), count, type, comm, stream);
  memcpy(buffer, all.data() + root * size, size);
  return status;
}

template <class Number>
C_Status Sum(void* own, void* result, size_t count, C_DataType type, C_CCLComm comm) {
  std::vector<Number> all(count * comm->ranks);
  C_Status status = AllGather(own, all.data(), count, type, comm, nullptr);
  for (size_t index = count; index < all.size(); ++index) all[index % count] += all[index];
  memcpy(result, all.data(), count * sizeof(Number));
  return status;
}

C_Status AllReduce(void* own, void* result, size_t count, C_DataType type, C_CCLReduceOp op, C_CCLComm comm, C_Stream) {
  if (op == SUM && type == FLOAT32) return Sum<float>(own, result, count, type, comm);
  if (op == SUM && type == INT32) return Sum<int32_t>(own, result, count, type, comm);
  if (op == SUM && type == INT64) return Sum<int64_t>(own, result, count, type, comm);
  return C_ERROR;
}

}  // namespace

void InitPlugin(CustomRuntimeParams* params) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  params->device_type = const_cast<char*>("standin");
  params->sub_device_type = const_cast<char*>("host");
  C_DeviceInterface& device = *params->interface;
  memset(&device, 0, sizeof device);
  device.size = sizeof device;

  device.get_device_count = Answer<kDevices>;
  device.get_device_list = [](size_t* numbers) {
    for (size_t number = 0; number < kDevices; ++number) numbers[number] = number;
    return C_SUCCESS;
  };
  device.set_device = [](C_Device chosen) { return current_device = chosen->id, C_SUCCESS; };
  device.get_device = [](C_Device chosen) { return chosen->id = current_device, C_SUCCESS; };
  device.is_float16_supported = device.is_bfloat16_supported = [](C_Device, bool* is) { return *is = false, C_SUCCESS; };

  device.device_memory_stats = [](C_Device, size_t* total, size_t* spare) { return *total = *spare = kMemory, C_SUCCESS; };
  device.device_min_chunk_size = Answer<64, C_Device>;
  device.device_memory_allocate = device.host_memory_allocate = Allocate;
  device.device_memory_deallocate = device.host_memory_deallocate = Free;
  device.memory_copy_h2d = device.memory_copy_d2h = device.memory_copy_d2d = Copy<C_Device>;
  device.memory_copy_p2p = Copy<C_Device, C_Device>;

  device.create_stream = Create;
  device.create_event = Create;
  device.destroy_stream = device.synchronize_stream = Succeed;
  device.destroy_event = device.synchronize_event = Succeed;
  device.record_event = device.stream_wait_event = Succeed;
  device.synchronize_device = Succeed;

  device.xccl_get_unique_id_size = Answer<64>;
  device.xccl_get_unique_id = NewGroup;
  device.xccl_comm_init_rank = Join;
  device.xccl_destroy_comm = Succeed;
  device.xccl_group_start = device.xccl_group_end = Succeed;
  device.xccl_all_gather = AllGather;
  device.xccl_broadcast = Broadcast;
  device.xccl_all_reduce = AllReduce;
}
