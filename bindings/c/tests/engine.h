// What the tests of the engine's own batches share.

#ifndef ENGINE_H
#define ENGINE_H

#include "support.h"

// An engine with one pool, on the fixture's device, that shares the fixture's buffer.
typedef struct {
  Fixture f;
  VkDevice device;
  VkCommandPool pool;
  VkbufSharedBuffer *shared;
} Engine;

static inline Engine start(VkbufBufferUsages usage, VkbufBufferUseFlags flags) {
  Engine engine = {.f = set_up(NULL, usage)};
  const VkbufRawDevice raw = raw_of(engine.f.device);
  const VkCommandPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .queueFamilyIndex = raw.queue_family};
  engine.device = raw.device;
  REQUIRE(vkCreateCommandPool(raw.device, &info, NULL, &engine.pool) == VK_SUCCESS);
  const VkbufShareOptions options = {sizeof options, VK_PIPELINE_STAGE_2_TRANSFER_BIT,
                                     VK_ACCESS_2_TRANSFER_WRITE_BIT, flags};
  OK(vkbuf_buffer_share_with(engine.f.buffer, &options, &engine.shared));
  return engine;
}

static inline void stop(Engine engine) {
  vkbuf_shared_buffer_release(engine.shared);
  wait_for_all_work(engine.f);
  vkDestroyCommandPool(engine.device, engine.pool, NULL);
  OK(vkbuf_device_destroy(engine.f.device));
  tear_down(engine.f);
}

// Commands that copy all of `source` to `offset` in the shared buffer, for the host to see.
static inline VkCommandBuffer copy(Engine engine, VkbufRawBuffer source, VkDeviceSize offset) {
  const VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = engine.pool,
                                            .commandBufferCount = 1};
  const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  const VkbufRawBuffer target = place_of(engine.f.buffer);
  const VkBufferCopy region = {source.offset, target.offset + offset, source.size};
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                   VK_ACCESS_TRANSFER_WRITE_BIT,
                                   VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT};
  VkCommandBuffer commands;
  REQUIRE(vkAllocateCommandBuffers(engine.device, &info, &commands) == VK_SUCCESS);
  REQUIRE(vkBeginCommandBuffer(commands, &begin) == VK_SUCCESS);
  vkCmdCopyBuffer(commands, source.handle, target.handle, 1, &region);
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                       &barrier, 0, NULL, 0, NULL);
  REQUIRE(vkEndCommandBuffer(commands) == VK_SUCCESS);
  return commands;
}

#endif
