// Part of vkbuf.hpp: streaming from a loader thread.

#ifndef VKBUF_UPLOADER_HPP
#define VKBUF_UPLOADER_HPP

#include "queue.hpp"

namespace vkbuf {

// The destructor sends what is left, but can only log an error. If an exception is passing, it does
// as discard() does, since what the commands use may be gone.
class Uploader
    : public detail::Writes<VkbufUploader, vkbuf_uploader_release, vkbuf_uploader_discard> {
public:
  using Writes::Writes;

  Result<> write_buffer(const Buffer &buffer, VkDeviceSize offset, Data data) {
    return detail::check(
        vkbuf_uploader_write_buffer(get(), buffer.get(), offset, data.data(), data.size()));
  }

  Result<WriteView> write_buffer_with(const Buffer &buffer, VkDeviceSize offset,
                                      VkDeviceSize size) {
    return detail::make_view(vkbuf_uploader_write_buffer_with, get(), buffer, offset, size);
  }

  // Calls `record(VkCommandBuffer, RawBuffer source)` at once. If it throws, its commands are
  // dropped, and the rest of the batch stays.
  template <class Function> Result<> record_raw(Data data, VkDeviceSize align, Function &&record) {
    detail::Callback callback(record);
    const auto run = [](void *self, VkCommandBuffer commands,
                        const VkbufRawBuffer *source) -> VkBool32 {
      return decltype(callback)::try_run(self, commands, RawBuffer(*source));
    };
    return callback.finish(
        vkbuf_uploader_record_raw(get(), data.data(), data.size(), align, run, &callback));
  }

  uint32_t queue_family() const { return detail::get(vkbuf_uploader_get_queue_family, get()); }

  Result<Submission> flush() { return detail::make<Submission>(vkbuf_uploader_flush, get()); }
};

} // namespace vkbuf

#endif
