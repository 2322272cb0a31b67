// Part of vkbuf.hpp: streaming from a loader thread.

#ifndef VKBUF_UPLOADER_HPP
#define VKBUF_UPLOADER_HPP

#include "queue.hpp"

namespace vkbuf {

// The destructor sends what is left. If a throw destroys the uploader, its writes still arrive, but
// its unsent commands are dropped, because the same throw may have destroyed the images they use.
class Uploader
    : public detail::Writes<VkbufUploader, vkbuf_uploader_release, vkbuf_uploader_discard> {
public:
  using Writes::Writes;
  Uploader() = default;
  Uploader(Uploader &&) noexcept = default;
  Uploader &operator=(Uploader &&) noexcept = default;
  ~Uploader() {
    if (std::uncaught_exceptions() > exceptions_) {
      discard_raw();
    }
  }

  Result<> write_buffer(const Buffer &buffer, VkDeviceSize offset, const void *data, size_t size) {
    return detail::check(vkbuf_uploader_write_buffer(get(), buffer.get(), offset, data, size));
  }
  Result<> write_buffer(const Buffer &buffer, VkDeviceSize offset, Data data) {
    return write_buffer(buffer, offset, data.data(), data.size());
  }

  Result<> write_bytes(const Buffer &buffer, VkDeviceSize offset, const void *data, size_t size) {
    return detail::check(vkbuf_uploader_write_bytes(get(), buffer.get(), offset, data, size));
  }
  Result<> write_bytes(const Buffer &buffer, VkDeviceSize offset, Data data) {
    return write_bytes(buffer, offset, data.data(), data.size());
  }

  Result<WriteView> write_buffer_with(const Buffer &buffer, VkDeviceSize offset,
                                      VkDeviceSize size) {
    return detail::make_view(vkbuf_uploader_write_buffer_with, get(), buffer, offset, size);
  }

  // Calls `record(VkCommandBuffer, RawBuffer source)` at once. If it throws, its commands are
  // dropped, and the rest of the batch stays.
  template <class Function>
  Result<> record_raw(const void *data, size_t size, VkDeviceSize align, Function &&record) {
    detail::Callback callback(record);
    const auto run = [](void *self, VkCommandBuffer commands,
                        const VkbufRawBuffer *source) -> VkBool32 {
      return decltype(callback)::try_run(self, commands, RawBuffer(*source));
    };
    return callback.finish(vkbuf_uploader_record_raw(get(), data, size, align, run, &callback));
  }
  template <class Function> Result<> record_raw(Data data, VkDeviceSize align, Function &&record) {
    return record_raw(data.data(), data.size(), align, record);
  }

  uint32_t queue_family() const { return detail::get(vkbuf_uploader_get_queue_family, get()); }

  Result<Submission> flush() { return detail::make<Submission>(vkbuf_uploader_flush, get()); }

  // It does nothing to an empty uploader.
  void discard_raw() noexcept {
    if (*this) {
      vkbuf_uploader_discard_raw(get());
    }
  }

private:
  int exceptions_ = std::uncaught_exceptions();
};

} // namespace vkbuf

#endif
