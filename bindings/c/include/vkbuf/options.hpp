// Part of vkbuf.hpp: the structs of vkbuf.h that a program fills, with their sizes and counts set
// for it. The comments there give each field's meaning, and the default that 0 or an empty value
// stands for.

#ifndef VKBUF_OPTIONS_HPP
#define VKBUF_OPTIONS_HPP

#include "../vkbuf.h"
#include "arguments.hpp"

#include <functional>
#include <optional>
#include <vector>

namespace vkbuf {

struct DeviceOptions {
  const char *adapter{};
  VkDeviceSize max_buffer_size{};
  VkDeviceSize staging_budget{};
  uint32_t copy_threads{};
  std::optional<bool> vulkan_validation{};
  std::optional<bool> direct_writes{};
  std::optional<bool> slabs{};
  std::optional<bool> deterministic{};
  std::optional<bool> completion_thread{};
  VkDeviceSize memory_budget{};
  // Here 0 keeps none.
  std::optional<VkDeviceSize> kept_memory{};
  std::optional<bool> transfer_queue{};
};

// Refers to the engine's lock on a queue, such as a std::mutex, which must last as long as the
// loan.
class QueueLock {
public:
  QueueLock() = default;
  template <class Mutex, class = decltype((void)std::declval<Mutex &>().lock(),
                                          std::declval<Mutex &>().unlock())>
  QueueLock(Mutex &mutex)
      : mutex_(std::addressof(mutex)), lock_([](void *m) { static_cast<Mutex *>(m)->lock(); }),
        unlock_([](void *m) { static_cast<Mutex *>(m)->unlock(); }) {}

private:
  friend class Device;
  void *mutex_{};
  VkbufCallback lock_{};
  VkbufCallback unlock_{};
};

// VkbufRawDevice and VkbufEngineCallbacks in one.
struct RawDevice {
  PFN_vkGetInstanceProcAddr get_instance_proc_addr{};
  Native<VkInstance> instance{};
  Native<VkPhysicalDevice> physical_device{};
  Native<VkDevice> device{};
  Native<VkQueue> queue{};
  uint32_t queue_family{};
  uint32_t api_version{};
  VkbufRawFeatures features{};
  std::vector<uint32_t> other_queue_families{};
  QueueLock queue_lock{};
  Native<VkQueue> transfer_queue{};
  uint32_t transfer_queue_family{};
  QueueLock transfer_queue_lock{};
  // It runs later, so it must not throw.
  std::function<void()> release{};
};

struct BufferDescriptor {
  const char *label{};
  VkDeviceSize size{};
  VkbufBufferUsages usage{};
  bool mapped_at_creation{};
  Native<VkBufferUsageFlags> extra_usage{};
  bool dedicated{};
  VkbufLocation location{};
  std::vector<uint32_t> other_queue_families{};
};

struct ImportOptions {
  Native<VkBuffer> handle{};
  VkDeviceSize offset{};
  Native<VkBufferUsageFlags> vulkan_usage{};
  // It runs later, so it must not throw.
  std::function<void()> release{};
};

struct ShareOptions {
  Native<VkPipelineStageFlags2> stages{};
  Native<VkAccessFlags2> access{};
  bool overwrites{};
};

struct SubmitOptions {
  std::vector<VkbufSemaphoreValue> waits{};
  std::vector<VkbufSemaphoreValue> signals{};
  Native<VkFence> fence{};
};

struct ArenaOptions {
  const char *label{};
  VkDeviceSize block_size{};
  VkDeviceSize budget{};
  VkbufLocation location{};
  Native<VkBufferUsageFlags> extra_usage{};
};

struct PoolOptions {
  const char *label{};
  VkbufBufferUsages usage{};
  VkDeviceSize block_size{};
  VkDeviceSize budget{};
  VkbufLocation location{};
  Native<VkBufferUsageFlags> extra_usage{};
  std::vector<uint32_t> other_queue_families{};
};

struct UploaderOptions {
  const char *label{};
  VkDeviceSize budget{};
};

// C's structs are filled in order here and elsewhere, so that the compiler notices a field that is
// added to one. Each result points into its argument.
namespace detail {

inline VkbufSwitch to_switch(std::optional<bool> given) {
  if (!given) {
    return VKBUF_SWITCH_DEFAULT;
  }
  return *given ? VKBUF_SWITCH_ON : VKBUF_SWITCH_OFF;
}

inline VkbufBufferUseFlags to_flags(bool overwrites) {
  return overwrites ? VKBUF_BUFFER_USE_OVERWRITES : 0;
}

inline VkbufDeviceOptions to_c(const DeviceOptions &from) {
  const VkDeviceSize kept = from.kept_memory == 0U ? 1 : from.kept_memory.value_or(0);
  return {sizeof(VkbufDeviceOptions),
          from.adapter,
          from.max_buffer_size,
          from.staging_budget,
          from.copy_threads,
          to_switch(from.vulkan_validation),
          to_switch(from.direct_writes),
          to_switch(from.slabs),
          to_switch(from.deterministic),
          to_switch(from.completion_thread),
          from.memory_budget,
          kept,
          to_switch(from.transfer_queue)};
}

inline VkbufRawDevice to_c(const RawDevice &from) {
  return {sizeof(VkbufRawDevice),
          from.get_instance_proc_addr,
          from.instance,
          from.physical_device,
          from.device,
          from.queue,
          from.queue_family,
          from.api_version,
          from.features,
          static_cast<uint32_t>(from.other_queue_families.size()),
          from.other_queue_families.data(),
          from.transfer_queue,
          from.transfer_queue_family};
}

inline VkbufBufferDescriptor to_c(const BufferDescriptor &from) {
  return {sizeof(VkbufBufferDescriptor),
          from.label,
          from.size,
          from.usage,
          from.mapped_at_creation,
          from.extra_usage,
          from.dedicated,
          from.location,
          static_cast<uint32_t>(from.other_queue_families.size()),
          from.other_queue_families.data()};
}

inline VkbufPoolOptions to_c(const PoolOptions &from) {
  return {sizeof(VkbufPoolOptions),
          from.label,
          from.usage,
          from.block_size,
          from.budget,
          from.location,
          from.extra_usage,
          static_cast<uint32_t>(from.other_queue_families.size()),
          from.other_queue_families.data()};
}

} // namespace detail
} // namespace vkbuf

#endif
