// A Vulkan driver that is lavapipe with one ordering made visible to ThreadSanitizer.
//
// Mesa's vkGetSemaphoreCounterValue reads the value after it has released the timeline's mutex. So
// the value can be newer than anything that the caller is ordered after, and reusing that submit's
// memory is reported as a race with lavapipe's thread. Asking again takes the mutex after the read.

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

static PFN_vkGetDeviceProcAddr real_find;
static PFN_vkGetSemaphoreCounterValue real_counter;

static void *lavapipe(const char *symbol) {
  void *library = dlopen("libvulkan_lvp.so", RTLD_NOW);
  if (!library)
    abort();
  return dlsym(library, symbol);
}

static VkResult counter(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
  uint64_t later;
  VkResult result = real_counter(device, semaphore, value);
  return result == VK_SUCCESS ? real_counter(device, semaphore, &later) : result;
}

static PFN_vkVoidFunction find(VkDevice device, const char *name) {
  PFN_vkVoidFunction found = real_find(device, name);
  if (!found || strcmp(name, "vkGetSemaphoreCounterValue"))
    return found;
  real_counter = (PFN_vkGetSemaphoreCounterValue)found;
  return (PFN_vkVoidFunction)counter;
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
  VkResult (*real)(uint32_t *) = lavapipe("vk_icdNegotiateLoaderICDInterfaceVersion");
  return real(version);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name) {
  PFN_vkGetInstanceProcAddr real = lavapipe("vk_icdGetInstanceProcAddr");
  PFN_vkVoidFunction found = real(instance, name);
  if (!found || strcmp(name, "vkGetDeviceProcAddr"))
    return found;
  real_find = (PFN_vkGetDeviceProcAddr)found;
  return (PFN_vkVoidFunction)find;
}
