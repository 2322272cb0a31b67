// Part of vkbuf.hpp: memory for data that lives one frame.

#ifndef VKBUF_ARENA_HPP
#define VKBUF_ARENA_HPP

#include "buffer.hpp"

namespace vkbuf {

// Bytes to write before the frame ends. They may be write-combined, and so slow to read.
class ArenaSlice {
public:
  ArenaSlice() = default;

  RawBuffer raw() const { return raw_; }
  template <class B = std::byte> Span<B> bytes() const { return as<B>(); }
  template <class T> Span<T> as() const {
    return detail::elements<T>(static_cast<std::byte *>(data_), static_cast<size_t>(raw_.size));
  }

private:
  friend class Arena;
  RawBuffer raw_;
  void *data_{};
};

// All that an arena has handed out for one frame. Keep it until the submit that reads it has
// returned.
class [[nodiscard]] ArenaFrame : public detail::Unique<VkbufArenaFrame, vkbuf_arena_frame_release> {
public:
  using Unique::Unique;
};

class Arena : public detail::Unique<VkbufArena, vkbuf_arena_release> {
public:
  using Unique::Unique;

  Result<RawBuffer> push(const void *data, size_t size) {
    RawBuffer raw;
    const VkbufStatus status = vkbuf_arena_push(get(), data, size, &raw);
    return detail::check(status, raw);
  }
  Result<RawBuffer> push(Data data) { return push(data.data(), data.size()); }

  Result<ArenaSlice> alloc(VkDeviceSize size, VkDeviceSize align) {
    ArenaSlice slice;
    const VkbufStatus status = vkbuf_arena_alloc(get(), size, align, &slice.data_, &slice.raw_);
    return detail::check(status, slice);
  }

  VkBuffer handle() const { return detail::get(vkbuf_arena_get_handle, get()); }

  ArenaFrame end_frame() { return detail::make<ArenaFrame>(vkbuf_arena_end_frame, get()).value(); }

  // Each of these does nothing with an empty frame, as an engine has in its first frames in flight.
  void recycle(ArenaFrame frame) {
    if (frame) {
      detail::check(vkbuf_arena_recycle(get(), frame.get())).value();
    }
  }

  void recycle_with(ArenaFrame frame, const Submission &submission) {
    if (frame) {
      detail::check(vkbuf_arena_recycle_with(get(), frame.get(), submission.get())).value();
    }
  }

  void recycle_after(ArenaFrame frame, Native<VkSemaphore> semaphore, uint64_t value) {
    if (frame) {
      detail::check(vkbuf_arena_recycle_after(get(), frame.get(), semaphore, value)).value();
    }
  }
};

} // namespace vkbuf

#endif
