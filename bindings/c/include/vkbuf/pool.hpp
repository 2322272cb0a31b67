// Part of vkbuf.hpp: buffers that share a few large VkBuffers.

#ifndef VKBUF_POOL_HPP
#define VKBUF_POOL_HPP

#include "buffer.hpp"

namespace vkbuf {

class Pool : public detail::Shared<VkbufPool, vkbuf_pool_release, vkbuf_pool_retain> {
public:
  using Shared::Shared;

  Result<Buffer> create_buffer(const char *label, VkDeviceSize size, VkDeviceSize align) const {
    return detail::make<Buffer>(vkbuf_pool_create_buffer, get(), label, size, align);
  }

  VkBuffer handle() const { return detail::get(vkbuf_pool_get_handle, get()); }
};

} // namespace vkbuf

#endif
