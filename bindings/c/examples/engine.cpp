// An engine that owns its VkDevice lends it to vkbuf, and runs frames of one submit each. Its
// "rendering" is two copies into a buffer, so that the program needs no shader and no window.
//
//   c++ -std=c++17 engine.cpp $(pkg-config --cflags --libs vkbuf vulkan)

#include <array>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vkbuf.hpp>

namespace {

void check(VkResult result) {
  if (result < VK_SUCCESS) {
    throw std::runtime_error("Vulkan returned " + std::to_string(result));
  }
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

  // Copies the camera, and then the instances, to the frame's row of `target`. A real engine would
  // reuse its command buffers.
  VkCommandBuffer record(const vkbuf::RawBuffer &camera, const vkbuf::RawBuffer &instances,
                         const vkbuf::RawBuffer &target, uint32_t row) const {
    VkCommandBufferAllocateInfo allocation{};
    allocation.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO;
    allocation.commandPool = pool;
    allocation.commandBufferCount = 1;
    VkCommandBuffer commands{};
    check(vkAllocateCommandBuffers(device, &allocation, &commands));

    VkCommandBufferBeginInfo begin{};
    begin.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO;
    check(vkBeginCommandBuffer(commands, &begin));
    // A VkBuffer may hold many buffers, so every offset starts from the buffer's own.
    VkDeviceSize offset = target.offset + row * (camera.size + instances.size);
    for (const vkbuf::RawBuffer &source : {camera, instances}) {
      const VkBufferCopy region{source.offset, offset, source.size};
      vkCmdCopyBuffer(commands, source.handle, target.handle, 1, &region);
      offset += source.size;
    }
    check(vkEndCommandBuffer(commands));
    return commands;
  }
};

vkbuf::Device adopt(Engine &engine) {
  vkbuf::RawDevice raw;
  raw.get_instance_proc_addr = vkGetInstanceProcAddr;
  raw.instance = engine.instance;
  raw.physical_device = engine.physical_device;
  raw.device = engine.device;
  raw.queue = engine.queue;
  raw.queue_family = Engine::queue_family;
  raw.api_version = Engine::api_version;
  raw.features = VKBUF_RAW_FEATURE_TIMELINE_SEMAPHORE;
  raw.queue_lock = engine.queue_mutex;
  return vkbuf::Device::from_raw(raw).value();
}

// Creates a buffer of zeros for the engine's copies to use.
vkbuf::SharedBuffer share(const vkbuf::Device &device, const char *label, VkDeviceSize size,
                          VkAccessFlags2 access) {
  const VkbufBufferUsages usage = VKBUF_BUFFER_USAGE_COPY_SRC | VKBUF_BUFFER_USAGE_COPY_DST;
  const auto buffer = device.create_buffer({label, size, usage}).value();
  return buffer.share_with({VK_PIPELINE_STAGE_2_TRANSFER_BIT, access}).value();
}

void run() {
  Engine engine;
  const vkbuf::Device device = adopt(engine);
  const vkbuf::Queue queue = device.queue();

  std::array<uint32_t, 9> rows{};
  const auto instances =
      share(device, "instances", 2 * sizeof(uint32_t), VK_ACCESS_2_TRANSFER_READ_BIT);
  const auto target = share(device, "target", sizeof rows, VK_ACCESS_2_TRANSFER_WRITE_BIT);
  vkbuf::Arena arena = device.create_arena().value();

  vkbuf::PendingRead picture;
  for (uint32_t number = 0; number < 3; number++) {
    // A frame's updates go in an encoder. Any thread can record one, any number of frames ahead.
    vkbuf::CommandEncoder updates = device.create_command_encoder("updates");
    updates.write_buffer(instances.buffer(), number % 2 * sizeof(uint32_t), number + 1);

    // The GPU reads an arena in place.
    const vkbuf::RawBuffer camera = arena.push(100 + number).value();
    VkCommandBuffer commands = engine.record(camera, instances.raw(), target.raw(), number);
    VkSubmitInfo draw{};
    draw.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO;
    draw.commandBufferCount = 1;
    draw.pCommandBuffers = &commands;

    vkbuf::CommandEncoder after = device.create_command_encoder("readback");
    picture = after.read_buffer(target.buffer()).value();

    // vkbuf orders the steps, and the frames before and after, so the engine records no barrier.
    vkbuf::ArenaFrame frame = arena.end_frame();
    const vkbuf::Submission done =
        queue.submit_frame({updates.finish().value(), draw, after.finish().value()}).value();
    arena.recycle_with(std::move(frame), done);
  }
  picture.wait_into(rows).value();

  std::cout << "3 frames in " << device.counter("submits").value() << " submits:";
  for (const uint32_t word : rows) {
    std::cout << ' ' << word;
  }
  std::cout << '\n';

  // After this no handle makes a Vulkan call, so they and the engine may go in either order.
  device.destroy().value();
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
