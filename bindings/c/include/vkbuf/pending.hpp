// Part of vkbuf.hpp: results that arrive later.

#ifndef VKBUF_PENDING_HPP
#define VKBUF_PENDING_HPP

#include "data.hpp"
#include "handle.hpp"

#include <chrono>
#include <memory>

namespace vkbuf {

// A map, a read or a submit that has been requested.
class Pending : public detail::Shared<VkbufPending, vkbuf_pending_release, vkbuf_pending_retain> {
public:
  using Shared::Shared;

  // Whether wait() would return at once, if only with an error.
  bool is_ready() const {
    VkBool32 ready = VK_FALSE;
    return vkbuf_pending_is_ready(get(), &ready) != VKBUF_SUCCESS || ready == VK_TRUE;
  }

  Result<> wait() const { return detail::check(vkbuf_pending_wait(get(), UINT64_MAX)); }

  // If the time runs out, the error's status is VKBUF_TIMEOUT. As in Vulkan, UINT64_MAX has no end.
  Result<> wait_timeout(uint64_t nanoseconds) const {
    const VkbufStatus status = vkbuf_pending_wait(get(), nanoseconds);
    return status == VKBUF_TIMEOUT ? Error(status, "wait: the time ran out")
                                   : detail::check(status);
  }
  // A negative duration only checks. One past the range of nanoseconds, such as hours::max(), has
  // no end.
  template <class Rep, class Period>
  Result<> wait_timeout(std::chrono::duration<Rep, Period> timeout) const {
    const double nanoseconds = std::chrono::duration<double, std::nano>(timeout).count();
    if (nanoseconds >= static_cast<double>(INT64_MAX)) {
      return wait_timeout(UINT64_MAX);
    }
    return wait_timeout(nanoseconds > 0 ? static_cast<uint64_t>(nanoseconds) : 0);
  }

  // Calls `function(Result<>)` once. That may be later and on another thread, so an exception from
  // it ends the program.
  template <class Function> Result<> on_ready(Function function) const {
    const auto run = [](void *kept, VkbufPending *, VkbufStatus status,
                        const char *message) noexcept {
      const std::unique_ptr<Function> owned(static_cast<Function *>(kept));
      (*owned)(status == VKBUF_SUCCESS ? Result<>() : Error(status, message));
    };
    auto *kept = new Function(std::move(function));
    const VkbufStatus status = vkbuf_pending_on_ready(get(), run, kept);
    const std::unique_ptr<Function> refused(status == VKBUF_SUCCESS ? nullptr : kept);
    return detail::check(status);
  }
};

// The result of a read, with bytes() and as<T>(). It outlasts the device.
using ReadBytes =
    detail::Bytes<detail::Shared<VkbufPending, vkbuf_pending_release, vkbuf_pending_retain>,
                  const std::byte>;

class PendingRead : public Pending {
public:
  using Pending::Pending;

  // Waits for the bytes.
  Result<ReadBytes> wait() const {
    const void *data = nullptr;
    size_t size = 0;
    const VkbufStatus status = vkbuf_pending_get_bytes(get(), &data, &size);
    return detail::check(status, ReadBytes(*this, data, size));
  }

  Result<> wait_into(void *data, size_t size) const {
    return detail::check(vkbuf_pending_wait_into(get(), data, size));
  }
  // Fills a contiguous range of trivially copyable elements.
  template <class R, detail::IfFillable<R> = true> Result<> wait_into(R &&range) const {
    return wait_into(detail::ranges::data(range), detail::size_in_bytes(range));
  }
};

// A submit or a flush. It has completed when a timeline semaphore of vkbuf's reaches a value.
class Submission : public Pending {
public:
  using Pending::Pending;

  VkSemaphore semaphore() const { return point().semaphore; }
  uint64_t value() const { return point().value; }

private:
  VkbufSemaphoreValue point() const {
    VkbufSemaphoreValue end{};
    detail::check(vkbuf_pending_get_semaphore(get(), &end.semaphore, &end.value)).value();
    return end;
  }
};

} // namespace vkbuf

#endif
