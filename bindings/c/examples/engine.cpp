// An engine that owns its VkDevice lends it to vkbuf, and uses one of vkbuf's buffers in a command
// buffer of its own.
//
//   c++ -std=c++17 engine.cpp $(pkg-config --cflags --libs vkbuf vulkan)

#include <array>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vkbuf.h>

namespace {

void check(VkResult result) {
  if (result < VK_SUCCESS) {
    throw std::runtime_error("Vulkan returned " + std::to_string(result));
  }
}

void check(VkbufStatus status) {
  if (status != VKBUF_SUCCESS) {
    throw std::runtime_error(vkbuf_last_error());
  }
}

template <typename T> using Handle = std::unique_ptr<T, void (*)(T *)>;

// Calls a function whose last argument receives a handle, and owns that handle.
template <typename T, typename Create, typename... Arguments>
Handle<T> make(void (*release)(T *), Create create, Arguments... arguments) {
  T *handle = nullptr;
  check(create(arguments..., &handle));
  return {handle, release};
}

// Plain Vulkan: the first adapter, and the first queue of its first family.
struct Engine {
  static constexpr uint32_t api_version = VK_API_VERSION_1_2;
  static constexpr uint32_t queue_family = 0;
  VkInstance instance{};
  VkPhysicalDevice physical_device{};
  VkDevice device{};
  VkQueue queue{};
  VkCommandPool pool{};
  std::mutex queue_mutex;

  Engine() {
    VkApplicationInfo application{};
    application.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO;
    application.apiVersion = api_version;
    VkInstanceCreateInfo instance_info{};
    instance_info.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO;
    instance_info.pApplicationInfo = &application;
    check(vkCreateInstance(&instance_info, nullptr, &instance));
    uint32_t adapters = 1;
    check(vkEnumeratePhysicalDevices(instance, &adapters, &physical_device));
    if (adapters == 0) {
      throw std::runtime_error("there is no Vulkan device");
    }

    const float priority = 1;
    VkDeviceQueueCreateInfo queue_info{};
    queue_info.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO;
    queue_info.queueFamilyIndex = queue_family;
    queue_info.queueCount = 1;
    queue_info.pQueuePriorities = &priority;
    VkPhysicalDeviceVulkan12Features features{};
    features.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    features.timelineSemaphore = VK_TRUE; // the one feature that vkbuf needs
    VkDeviceCreateInfo device_info{};
    device_info.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO;
    device_info.pNext = &features;
    device_info.queueCreateInfoCount = 1;
    device_info.pQueueCreateInfos = &queue_info;
    check(vkCreateDevice(physical_device, &device_info, nullptr, &device));
    vkGetDeviceQueue(device, queue_family, 0, &queue);

    VkCommandPoolCreateInfo pool_info{};
    pool_info.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO;
    pool_info.queueFamilyIndex = queue_family;
    check(vkCreateCommandPool(device, &pool_info, nullptr, &pool));
  }

  ~Engine() {
    vkDeviceWaitIdle(device);
    vkDestroyCommandPool(device, pool, nullptr);
    vkDestroyDevice(device, nullptr);
    vkDestroyInstance(instance, nullptr);
  }

  // Copies the first half of a buffer over its second half.
  void mirror(const VkbufRawBuffer &buffer) {
    VkCommandBufferAllocateInfo allocation{};
    allocation.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO;
    allocation.commandPool = pool;
    allocation.commandBufferCount = 1;
    VkCommandBuffer commands{};
    check(vkAllocateCommandBuffers(device, &allocation, &commands));

    VkCommandBufferBeginInfo begin{};
    begin.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO;
    check(vkBeginCommandBuffer(commands, &begin));
    // Small buffers share a VkBuffer, so every offset starts from the buffer's own.
    const VkBufferCopy region{buffer.offset, buffer.offset + buffer.size / 2, buffer.size / 2};
    vkCmdCopyBuffer(commands, buffer.handle, buffer.handle, 1, &region);
    check(vkEndCommandBuffer(commands));

    VkSubmitInfo submit{};
    submit.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO;
    submit.commandBufferCount = 1;
    submit.pCommandBuffers = &commands;
    const std::lock_guard lock(queue_mutex);
    check(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
  }
};

Handle<VkbufDevice> adopt(Engine &engine) {
  VkbufRawDevice raw{};
  raw.struct_size = sizeof raw;
  raw.get_instance_proc_addr = vkGetInstanceProcAddr;
  raw.instance = engine.instance;
  raw.physical_device = engine.physical_device;
  raw.device = engine.device;
  raw.queue = engine.queue;
  raw.queue_family = Engine::queue_family;
  raw.api_version = Engine::api_version;
  raw.features = VKBUF_RAW_FEATURE_TIMELINE_SEMAPHORE;

  VkbufEngineCallbacks callbacks{};
  callbacks.struct_size = sizeof callbacks;
  callbacks.user_data = &engine.queue_mutex;
  callbacks.lock_queue = [](void *mutex) { static_cast<std::mutex *>(mutex)->lock(); };
  callbacks.unlock_queue = [](void *mutex) { static_cast<std::mutex *>(mutex)->unlock(); };
  return make(vkbuf_device_release, vkbuf_device_from_raw, &raw, &callbacks, nullptr);
}

void run() {
  Engine engine;
  const auto device = adopt(engine);
  const auto queue = make(vkbuf_queue_release, vkbuf_device_get_queue, device.get());

  std::array<uint32_t, 8> words{};
  VkbufBufferDescriptor descriptor{};
  descriptor.struct_size = sizeof descriptor;
  descriptor.label = "words";
  descriptor.size = sizeof words;
  descriptor.usage = VKBUF_BUFFER_USAGE_COPY_SRC | VKBUF_BUFFER_USAGE_COPY_DST;
  const auto buffer =
      make(vkbuf_buffer_release, vkbuf_device_create_buffer, device.get(), &descriptor);

  const auto shared = make(vkbuf_shared_buffer_release, vkbuf_buffer_share, buffer.get());
  VkbufRawBuffer raw{};
  raw.struct_size = sizeof raw;
  check(vkbuf_shared_buffer_get_raw(shared.get(), &raw));

  // The engine needs no barrier: vkbuf zeroes the fourth word, and orders the write and the read.
  const std::array<uint32_t, 3> first{1, 2, 3};
  check(vkbuf_queue_write_buffer(queue.get(), buffer.get(), 0, first.data(), sizeof first));
  check(vkbuf_queue_flush(queue.get(), nullptr));
  engine.mirror(raw);
  check(vkbuf_queue_read_buffer_into(queue.get(), buffer.get(), 0, words.data(), sizeof words));

  std::cout << "words:";
  for (const uint32_t word : words) {
    std::cout << ' ' << word;
  }
  std::cout << '\n';

  // From here on no handle makes a Vulkan call, so they and the engine may go in either order.
  check(vkbuf_device_destroy(device.get()));
}

} // namespace

int main() {
  try {
    run();
    return EXIT_SUCCESS;
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
