// Part of vkbuf.hpp: writes, reads and submits.

#ifndef VKBUF_QUEUE_HPP
#define VKBUF_QUEUE_HPP

#include "step.hpp"

namespace vkbuf {
namespace detail {
using ViewWrites = Writes<VkbufWriteView, vkbuf_write_view_release, vkbuf_write_view_discard>;

struct Itself {
  template <class T> T &operator()(T &element) const { return element; }
};
} // namespace detail

// Zeroed bytes to fill in place, with bytes() and as<T>(). Only finish() makes the write.
// Destroying or replacing an unfinished view writes nothing, and logs a warning.
class WriteView : public detail::Bytes<detail::ViewWrites, std::byte> {
public:
  using Bytes::Bytes;

  // Leaves this empty, even if it fails.
  Result<> finish() { return finish_with(vkbuf_write_view_finish); }
};

// Many writes to one buffer, with no lock. As with a WriteView, only finish() makes them.
class BufferWriter : public detail::Writes<VkbufBufferWriter, vkbuf_buffer_writer_release,
                                           vkbuf_buffer_writer_discard> {
public:
  using Writes::Writes;

  Result<> write(VkDeviceSize offset, const void *data, size_t size) {
    return detail::check(vkbuf_buffer_writer_write(get(), offset, data, size));
  }
  Result<> write(VkDeviceSize offset, Data data) { return write(offset, data.data(), data.size()); }

  // Leaves this empty, even if it fails.
  Result<> finish() { return finish_with(vkbuf_buffer_writer_finish); }
};

namespace detail {

template <class Function, class Handle>
Result<WriteView> make_view(Function function, Handle *handle, const Buffer &buffer,
                            VkDeviceSize offset, VkDeviceSize size) {
  void *data = nullptr;
  auto made = make<ViewWrites>(function, handle, buffer.get(), offset, size, &data);
  if (!made) {
    return made.error();
  }
  return WriteView(*std::move(made), data, static_cast<size_t>(size));
}

} // namespace detail

class Queue : public detail::Shared<VkbufQueue, vkbuf_queue_release, vkbuf_queue_retain> {
public:
  using Shared::Shared;

  Result<> write_buffer(const Buffer &buffer, VkDeviceSize offset, const void *data,
                        size_t size) const {
    return detail::check(vkbuf_queue_write_buffer(get(), buffer.get(), offset, data, size));
  }
  Result<> write_buffer(const Buffer &buffer, VkDeviceSize offset, Data data) const {
    return write_buffer(buffer, offset, data.data(), data.size());
  }

  Result<> try_write_buffer(const Buffer &buffer, VkDeviceSize offset, const void *data,
                            size_t size) const {
    return detail::check(vkbuf_queue_try_write_buffer(get(), buffer.get(), offset, data, size));
  }
  Result<> try_write_buffer(const Buffer &buffer, VkDeviceSize offset, Data data) const {
    return try_write_buffer(buffer, offset, data.data(), data.size());
  }

  Result<> write_bytes(const Buffer &buffer, VkDeviceSize offset, const void *data,
                       size_t size) const {
    return detail::check(vkbuf_queue_write_bytes(get(), buffer.get(), offset, data, size));
  }
  Result<> write_bytes(const Buffer &buffer, VkDeviceSize offset, Data data) const {
    return write_bytes(buffer, offset, data.data(), data.size());
  }

  Result<> write_scattered(const Buffer &buffer, List<uint32_t> indices, Records records) const {
    return detail::check(vkbuf_queue_write_scattered(get(), buffer.get(), indices.data(),
                                                     indices.size(), records.data(),
                                                     records.count(), records.record_size()));
  }

  Result<WriteView> write_buffer_with(const Buffer &buffer, VkDeviceSize offset,
                                      VkDeviceSize size) const {
    return detail::make_view(vkbuf_queue_write_buffer_with, get(), buffer, offset, size);
  }

  Result<BufferWriter> writer(const Buffer &buffer) const {
    return detail::make<BufferWriter>(vkbuf_queue_writer, get(), buffer.get());
  }

  Result<PendingRead> read_buffer(const Buffer &buffer, VkDeviceSize offset = 0,
                                  VkDeviceSize size = VK_WHOLE_SIZE) const {
    return detail::make<PendingRead>(vkbuf_queue_read_buffer, get(), buffer.get(), offset, size);
  }

  Result<> read_buffer_into(const Buffer &buffer, VkDeviceSize offset, void *data,
                            size_t size) const {
    return detail::check(vkbuf_queue_read_buffer_into(get(), buffer.get(), offset, data, size));
  }
  // Fills a contiguous range of trivially copyable elements.
  template <class R, detail::IfFillable<R> = true>
  Result<> read_buffer_into(const Buffer &buffer, VkDeviceSize offset, R &&range) const {
    return read_buffer_into(buffer, offset, detail::ranges::data(range),
                            detail::size_in_bytes(range));
  }

  Result<Submission> submit_frame(List<Step> steps, Native<VkFence> fence = {}) const {
    std::vector<VkbufStep> given;
    given.reserve(steps.size());
    for (const Step &step : steps) {
      given.push_back(step.to_c());
    }
    return detail::make<Submission>(vkbuf_queue_submit_frame, get(), given.data(), given.size(),
                                    fence);
  }

  Result<Submission> submit(List<CommandBuffer> commands) const {
    const auto given = handles(commands);
    return detail::make<Submission>(vkbuf_queue_submit, get(), given.data(), given.size());
  }

  Result<Submission> submit_with(List<CommandBuffer> commands, const SubmitOptions &options) const {
    const auto given = handles(commands);
    const VkbufSubmitOptions with{sizeof with,
                                  options.waits.data(),
                                  options.waits.size(),
                                  options.signals.data(),
                                  options.signals.size(),
                                  options.fence};
    return detail::make<Submission>(vkbuf_queue_submit_with, get(), given.data(), given.size(),
                                    &with);
  }

  Result<Submission> submit_raw(List<VkSubmitInfo> batches, Native<VkFence> fence = {}) const {
    return detail::make<Submission>(vkbuf_queue_submit_raw, get(), batches.data(), batches.size(),
                                    fence);
  }

  Result<Submission> submit_raw2(List<VkSubmitInfo2> batches, Native<VkFence> fence = {}) const {
    return detail::make<Submission>(vkbuf_queue_submit_raw2, get(), batches.data(), batches.size(),
                                    fence);
  }

  Result<Submission> flush() const { return detail::make<Submission>(vkbuf_queue_flush, get()); }

  Result<Submission> wait_for(Native<VkSemaphore> semaphore, uint64_t value) const {
    return detail::make<Submission>(vkbuf_queue_wait_for, get(), semaphore, value);
  }

  // Keeps `value` until the next submit has finished, and then destroys it. A function is called
  // first. That may be on another thread, so an exception from either ends the program.
  template <class T> void drop_later(T value) const {
    static_assert(
        std::is_invocable_v<T &> || !std::is_trivially_destructible_v<T>,
        "destroying this value frees nothing: pass its owner, or a function that frees it");
    const auto run = [](void *kept) noexcept {
      const std::unique_ptr<T> owned(static_cast<T *>(kept));
      if constexpr (std::is_invocable_v<T &>) {
        (*owned)();
      }
    };
    auto *kept = new T(std::move(value));
    const VkbufStatus status = vkbuf_queue_drop_later(get(), run, kept);
    const std::unique_ptr<T> refused(status == VKBUF_SUCCESS ? nullptr : kept);
    detail::check(status).value();
  }

  // Takes a range of Buffers or of SharedBuffers, and returns the positions of those that moved.
  // For a range of anything else, `find` leads from an element to its buffer: `&Mesh::vertices`, or
  // a function that returns a reference. A buffer that has a copy stays where it is.
  template <class R, class Find = detail::Itself>
  Result<std::vector<size_t>> defragment(R &&range, VkDeviceSize max_bytes, Find find = {}) const {
    using Found = decltype(std::invoke(find, *std::begin(range)));
    static_assert(std::is_same_v<Found, Buffer &> || std::is_same_v<Found, SharedBuffer &>,
                  "defragment needs references to Buffers or SharedBuffers that are not const");
    std::vector<std::remove_reference_t<Found> *> buffers;
    std::vector<typename std::remove_reference_t<Found>::CType *> given;
    for (auto &&element : range) {
      buffers.push_back(&std::invoke(find, element));
      given.push_back(buffers.back()->get());
    }
    std::vector<size_t> moved(given.size());
    size_t count = 0;
    const auto run = [&](auto function) {
      return function(get(), given.data(), given.size(), max_bytes, moved.data(), &count);
    };
    VkbufStatus status = VKBUF_SUCCESS;
    if constexpr (std::is_same_v<Found, Buffer &>) {
      status = run(vkbuf_queue_defragment);
    } else {
      // The reference behind buffer() would keep each where it is.
      for (SharedBuffer *shared : buffers) {
        shared->buffer_.release();
      }
      status = run(vkbuf_queue_defragment_shared);
      for (SharedBuffer *shared : buffers) {
        shared->retain_buffer();
      }
    }
    moved.resize(count);
    return detail::check(status, std::move(moved));
  }

private:
  static std::vector<VkbufCommandBuffer *> handles(List<CommandBuffer> commands) {
    std::vector<VkbufCommandBuffer *> all;
    all.reserve(commands.size());
    for (const CommandBuffer &one : commands) {
      all.push_back(one.get());
    }
    return all;
  }
};

} // namespace vkbuf

#endif
