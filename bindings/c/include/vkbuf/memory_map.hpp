// Part of vkbuf.hpp: a snapshot of what lies where in a device's memory.

#ifndef VKBUF_MEMORY_MAP_HPP
#define VKBUF_MEMORY_MAP_HPP

#include "handle.hpp"

#include <string>
#include <vector>

namespace vkbuf {

// VkbufMemoryPart, with a label of its own, which is empty if there is none.
struct MemoryPart {
  VkbufMemoryUse usage;
  VkDeviceSize start;
  VkDeviceSize end;
  VkDeviceSize size;
  std::string label;
  VkBuffer handle;
  VkDeviceSize offset;
};

// VkbufMemoryAllocation, with parts of its own.
struct MemoryAllocation {
  uint32_t heap;
  VkDeviceSize size;
  std::vector<MemoryPart> parts;
};

// Each method returns a copy, which outlasts the map.
class MemoryMap
    : public detail::Shared<VkbufMemoryMap, vkbuf_memory_map_release, vkbuf_memory_map_retain> {
public:
  using Shared::Shared;

  std::vector<MemoryAllocation> allocations() const {
    const VkbufMemoryAllocation *from = nullptr;
    size_t count = 0;
    detail::check(vkbuf_memory_map_get_allocations(get(), &from, &count)).value();
    std::vector<MemoryAllocation> all;
    all.reserve(count);
    for (size_t i = 0; i < count; i++) {
      all.push_back(copy(from[i]));
    }
    return all;
  }

  std::string to_string() const { return detail::get(vkbuf_memory_map_to_string, get()); }
  std::string to_svg() const { return detail::get(vkbuf_memory_map_to_svg, get()); }

private:
  static MemoryAllocation copy(const VkbufMemoryAllocation &from) {
    MemoryAllocation allocation{from.heap, from.size, {}};
    allocation.parts.reserve(from.part_count);
    for (size_t i = 0; i < from.part_count; i++) {
      const VkbufMemoryPart &part = from.parts[i];
      allocation.parts.push_back({part.usage, part.start, part.end, part.size,
                                  part.label != nullptr ? part.label : "", part.handle,
                                  part.offset});
    }
    return allocation;
  }
};

} // namespace vkbuf

#endif
