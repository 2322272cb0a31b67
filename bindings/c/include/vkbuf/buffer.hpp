// Part of vkbuf.hpp: buffers, their mappings, and sharing them with the engine.

#ifndef VKBUF_BUFFER_HPP
#define VKBUF_BUFFER_HPP

#include "data.hpp"
#include "options.hpp"
#include "pending.hpp"

namespace vkbuf {

// Where a buffer or an arena's bytes lie: `handle`, `offset`, `size` and `device_address`.
struct RawBuffer : VkbufRawBuffer {
  RawBuffer() : VkbufRawBuffer(detail::sized<VkbufRawBuffer>()) {}
  RawBuffer(const VkbufRawBuffer &raw) : VkbufRawBuffer(raw) {}

  VkDescriptorBufferInfo descriptor() const { return {handle, offset, size}; }

  Result<RawBuffer> slice(VkDeviceSize start, VkDeviceSize length = VK_WHOLE_SIZE) const {
    RawBuffer part;
    const VkbufStatus status = vkbuf_raw_buffer_slice(this, start, length, &part);
    return detail::check(status, part);
  }
};

namespace detail {
using View = Shared<VkbufView, vkbuf_view_release, vkbuf_view_retain>;
} // namespace detail

// Mapped bytes, with bytes() and as<T>(). unmap() is refused while one lives.
using BufferView = detail::Bytes<detail::View, const std::byte>;
using BufferViewMut = detail::Bytes<detail::View, std::byte>;

class SharedBuffer;

class Buffer : public detail::Shared<VkbufBuffer, vkbuf_buffer_release, vkbuf_buffer_retain> {
public:
  using Shared::Shared;

  VkbufBufferInfo info() const { return detail::get(vkbuf_buffer_get_info, get()); }
  VkDeviceSize size() const { return info().size; }
  RawBuffer raw() const { return detail::get(vkbuf_buffer_get_raw, get()); }
  void destroy() const { detail::check(vkbuf_buffer_destroy(get())).value(); }

  Result<Pending> map_async(VkbufMapMode mode, VkDeviceSize offset = 0,
                            VkDeviceSize length = VK_WHOLE_SIZE) const {
    return detail::make<Pending>(vkbuf_buffer_map_async, get(), mode, offset, length);
  }

  Result<BufferView> get_mapped_range(VkDeviceSize offset = 0,
                                      VkDeviceSize length = VK_WHOLE_SIZE) const {
    return view<const std::byte>(vkbuf_buffer_get_mapped_range, offset, length);
  }

  Result<BufferViewMut> get_mapped_range_mut(VkDeviceSize offset = 0,
                                             VkDeviceSize length = VK_WHOLE_SIZE) const {
    return view<std::byte>(vkbuf_buffer_get_mapped_range_mut, offset, length);
  }

  Result<> unmap() const { return detail::check(vkbuf_buffer_unmap(get())); }

  inline Result<SharedBuffer> share() const;
  inline Result<SharedBuffer> share_with(const ShareOptions &options) const;

private:
  template <class Byte, class Function>
  Result<detail::Bytes<detail::View, Byte>> view(Function function, VkDeviceSize offset,
                                                 VkDeviceSize length) const {
    detail::Like<void, Byte> *data = nullptr;
    auto made = detail::make<detail::View>(function, get(), offset, length, &data);
    if (!made) {
      return made.error();
    }
    const size_t bytes = detail::get(vkbuf_view_get_size, made->get());
    return detail::Bytes<detail::View, Byte>(*std::move(made), data, bytes);
  }
};

// Lets the engine's own commands use a buffer. Keep it until the last submit that does has
// returned.
class SharedBuffer : public detail::Unique<VkbufSharedBuffer, vkbuf_shared_buffer_release> {
public:
  SharedBuffer() = default;
  // Takes over the caller's reference.
  explicit SharedBuffer(VkbufSharedBuffer *shared) noexcept : Unique(shared) { retain_buffer(); }

  const Buffer &buffer() const { return buffer_; }
  RawBuffer raw() const { return detail::get(vkbuf_shared_buffer_get_raw, get()); }
  void *host_pointer() const { return detail::get(vkbuf_shared_buffer_get_host_pointer, get()); }

  Result<> used_until(Native<VkSemaphore> semaphore, uint64_t value) const {
    return detail::check(vkbuf_shared_buffer_used_until(get(), semaphore, value));
  }

  // Ends the share, lets go of the buffer, and leaves this empty.
  void release() noexcept { *this = {}; }

  // Gives the buffer back, and leaves this empty unless it fails.
  Result<Buffer> release_after(Native<VkSemaphore> semaphore, uint64_t value) {
    const Result<> released =
        detail::check(vkbuf_shared_buffer_release_after(get(), semaphore, value));
    if (!released) {
      return released.error();
    }
    (void)detach();
    return std::move(buffer_);
  }

private:
  friend class Queue;

  void retain_buffer() noexcept {
    VkbufBuffer *lent = nullptr;
    if (*this && vkbuf_shared_buffer_get_buffer(get(), &lent) == VKBUF_SUCCESS) {
      buffer_ = Buffer(Buffer::retained(lent).detach());
    }
  }

  Buffer buffer_;
};

Result<SharedBuffer> Buffer::share() const {
  return detail::make<SharedBuffer>(vkbuf_buffer_share, get());
}

Result<SharedBuffer> Buffer::share_with(const ShareOptions &options) const {
  const VkbufShareOptions given{sizeof given, options.stages, options.access,
                                detail::to_flags(options.overwrites)};
  return detail::make<SharedBuffer>(vkbuf_buffer_share_with, get(), &given);
}

} // namespace vkbuf

#endif
