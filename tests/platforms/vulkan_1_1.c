// A Vulkan driver that is lavapipe held to version 1.1. The loader, the layer and vkbuf all
// see 1.1, and lavapipe offers no later entry point. With HIDE_TIMELINES set, it also lacks
// VK_KHR_timeline_semaphore. `tests/platforms/with-driver` builds it.

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

// Each is lavapipe's function of the same name, and is set when the loader asks for that.
static PFN_vkCreateInstance real_create_instance;
static PFN_vkGetPhysicalDeviceProperties real_properties;
static PFN_vkGetPhysicalDeviceProperties2 real_properties2;
static PFN_vkEnumerateDeviceExtensionProperties real_extensions;

static void *lavapipe(const char *symbol) {
  void *library = dlopen("libvulkan_lvp.so", RTLD_NOW);
  if (!library)
    abort();
  return dlsym(library, symbol);
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *callbacks, VkInstance *instance) {
  VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo older = *info;
  older.pApplicationInfo = &application;
  return real_create_instance(&older, callbacks, instance);
}

static void properties(VkPhysicalDevice device, VkPhysicalDeviceProperties *out) {
  real_properties(device, out);
  out->apiVersion = VK_API_VERSION_1_1;
}

static void properties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *out) {
  real_properties2(device, out);
  out->properties.apiVersion = VK_API_VERSION_1_1;
}

static VkResult extensions(VkPhysicalDevice device, const char *layer, uint32_t *count,
                           VkExtensionProperties *out) {
  VkResult result = real_extensions(device, layer, count, out);
  for (uint32_t i = 0; out && getenv("HIDE_TIMELINES") && i < *count; i++) {
    char *name = out[i].extensionName;
    if (!strcmp(name, "VK_KHR_timeline_semaphore"))
      strcpy(name, "VK_TEST_hidden");
  }
  return result;
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
  VkResult (*real)(uint32_t *) = lavapipe("vk_icdNegotiateLoaderICDInterfaceVersion");
  return real(version);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name) {
  PFN_vkGetInstanceProcAddr find = lavapipe("vk_icdGetInstanceProcAddr");
  PFN_vkVoidFunction found = find(instance, name);
#define WRAP(command, wrapper)                                                                     \
  if (found && !strcmp(name, #command)) {                                                          \
    real_##wrapper = (PFN_##command)found;                                                         \
    return (PFN_vkVoidFunction)wrapper;                                                            \
  }
  WRAP(vkCreateInstance, create_instance)
  WRAP(vkGetPhysicalDeviceProperties, properties)
  WRAP(vkGetPhysicalDeviceProperties2, properties2)
  WRAP(vkGetPhysicalDeviceProperties2KHR, properties2)
  WRAP(vkEnumerateDeviceExtensionProperties, extensions)
  return found;
}
