// Part of vkbuf.hpp: recording commands.

#ifndef VKBUF_ENCODER_HPP
#define VKBUF_ENCODER_HPP

#include "buffer.hpp"

namespace vkbuf {

// One range that the commands of CommandEncoder::record_raw touch, and how.
struct BufferUse {
  Buffer buffer{};
  VkDeviceSize offset{};
  VkDeviceSize size = VK_WHOLE_SIZE;
  Native<VkPipelineStageFlags2> stages{};
  Native<VkAccessFlags2> access{};
  bool overwrites{};
};

// Finished commands, good for one submit.
class CommandBuffer : public detail::Unique<VkbufCommandBuffer, vkbuf_command_buffer_release> {
public:
  using Unique::Unique;
};

// The commands return nothing, because finish() gives the first error among them.
class CommandEncoder : public detail::Unique<VkbufCommandEncoder, vkbuf_command_encoder_release> {
public:
  using Unique::Unique;

  void clear_buffer(const Buffer &buffer, VkDeviceSize offset = 0,
                    VkDeviceSize size = VK_WHOLE_SIZE) {
    vkbuf_command_encoder_clear_buffer(get(), buffer.get(), offset, size);
  }

  void fill_buffer(const Buffer &buffer, VkDeviceSize offset, VkDeviceSize size, uint32_t value) {
    vkbuf_command_encoder_fill_buffer(get(), buffer.get(), offset, size, value);
  }

  void copy_buffer_to_buffer(const Buffer &source, VkDeviceSize source_offset,
                             const Buffer &destination, VkDeviceSize destination_offset,
                             VkDeviceSize size = VK_WHOLE_SIZE) {
    vkbuf_command_encoder_copy_buffer_to_buffer(get(), source.get(), source_offset,
                                                destination.get(), destination_offset, size);
  }

  void copy_bytes(const Buffer &source, VkDeviceSize source_offset, const Buffer &destination,
                  VkDeviceSize destination_offset, VkDeviceSize size = VK_WHOLE_SIZE) {
    vkbuf_command_encoder_copy_bytes(get(), source.get(), source_offset, destination.get(),
                                     destination_offset, size);
  }

  void write_buffer(const Buffer &buffer, VkDeviceSize offset, const void *data, size_t size) {
    vkbuf_command_encoder_write_buffer(get(), buffer.get(), offset, data, size);
  }
  void write_buffer(const Buffer &buffer, VkDeviceSize offset, Data data) {
    write_buffer(buffer, offset, data.data(), data.size());
  }

  void write_bytes(const Buffer &buffer, VkDeviceSize offset, const void *data, size_t size) {
    vkbuf_command_encoder_write_bytes(get(), buffer.get(), offset, data, size);
  }
  void write_bytes(const Buffer &buffer, VkDeviceSize offset, Data data) {
    write_bytes(buffer, offset, data.data(), data.size());
  }

  void write_scattered(const Buffer &buffer, List<uint32_t> indices, Records records) {
    vkbuf_command_encoder_write_scattered(get(), buffer.get(), indices.data(), indices.size(),
                                          records.data(), records.count(), records.record_size());
  }

  Result<PendingRead> read_buffer(const Buffer &buffer, VkDeviceSize offset = 0,
                                  VkDeviceSize size = VK_WHOLE_SIZE) {
    return detail::make<PendingRead>(vkbuf_command_encoder_read_buffer, get(), buffer.get(), offset,
                                     size);
  }

  // Calls `record(VkCommandBuffer)` at once, unless a command has failed. If it throws, all the
  // commands are dropped and the encoder is left empty, so that half a recording is never
  // submitted.
  template <class Function> void record_raw(List<BufferUse> uses, Function &&record) {
    std::vector<VkbufBufferUse> given;
    given.reserve(uses.size());
    for (const BufferUse &use : uses) {
      given.push_back({sizeof(VkbufBufferUse), use.buffer.get(), use.offset, use.size, use.stages,
                       use.access, detail::to_flags(use.overwrites)});
    }
    detail::Callback callback(record);
    const VkbufStatus status = vkbuf_command_encoder_record_raw(get(), given.data(), given.size(),
                                                                decltype(callback)::run, &callback);
    if (callback.has_thrown()) {
      release();
    }
    (void)callback.finish(status);
  }

  void push_debug_group(const char *label) { vkbuf_command_encoder_push_debug_group(get(), label); }
  void pop_debug_group() { vkbuf_command_encoder_pop_debug_group(get()); }
  void insert_debug_marker(const char *label) {
    vkbuf_command_encoder_insert_debug_marker(get(), label);
  }

  Result<CommandBuffer> finish() {
    return detail::make<CommandBuffer>(vkbuf_command_encoder_finish, get());
  }
};

} // namespace vkbuf

#endif
