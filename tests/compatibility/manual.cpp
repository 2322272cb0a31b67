// Runs the C++ snippet of the released docs/c.md, which `check` copies to snippet.inc.

#include <array>
#include <iostream>
#include <vkbuf.hpp>

int main() {
  const vkbuf::Device device = vkbuf::Device::create().value();
  const vkbuf::Queue queue = device.queue();
  const VkbufBufferUsages usage = VKBUF_BUFFER_USAGE_COPY_SRC | VKBUF_BUFFER_USAGE_COPY_DST;
  const auto instances = device.create_buffer({.size = 16, .usage = usage})->share().value();
  const std::array<float, 16> camera{};
  const std::array<uint32_t, 2> moved{7, 8};
  const VkDeviceSize offset = 8;
  const VkSubmitInfo submit_info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO};
  const VkFence fence = VK_NULL_HANDLE;

#include "snippet.inc"

  std::array<uint32_t, 4> words{};
  queue.read_buffer_into(instances.buffer(), 0, words).value();
  std::cout << uniforms.size << " bytes of uniforms, and instances";
  for (const uint32_t word : words) {
    std::cout << ' ' << word;
  }
  std::cout << '\n';
}
