// Surroundings for the C snippet of docs/c.md, which `check` copies to steps.inc.

#include <vkbuf.h>

VkbufStatus render(VkbufQueue *queue, VkbufCommandBuffer *updates, VkSubmitInfo draw,
                   VkFence fence) {
#include "steps.inc"
  return status;
}
