// Locations, heaps, budgets and imports.

#include "support.h"

#define MIB ((VkDeviceSize)1 << 20)

static void *host_pointer_of(VkbufSharedBuffer *shared) {
  void *data;
  OK(vkbuf_shared_buffer_get_host_pointer(shared, &data));
  return data;
}

static void only_the_hosts_locations_have_a_pointer(void) {
  Fixture f = set_up(NULL, COPY_BOTH);
  VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor, .size = 16, .usage = COPY_BOTH};
  for (; descriptor.location <= VKBUF_LOCATION_DEVICE_MAPPED; descriptor.location++) {
    VkbufSharedBuffer *shared;
    vkbuf_buffer_release(f.buffer);
    OK(vkbuf_device_create_buffer(f.device, &descriptor, &f.buffer));
    OK(vkbuf_buffer_share(f.buffer, &shared));
    void *data = host_pointer_of(shared);
    REQUIRE((data != NULL) == (descriptor.location >= VKBUF_LOCATION_HOST));
    if (data) {
      memset(data, 'a', 3);
      REQUIRE(holds(f, "aaa............."));
    }
    NULL_IS_REFUSED(vkbuf_shared_buffer_get_host_pointer(shared, NULL), "data");
    wait_for_all_work(f);
    vkbuf_shared_buffer_release(shared);
  }
  VkbufBuffer *buffer;
  REFUSED(vkbuf_device_create_buffer(f.device, &descriptor, &buffer), "5 is no VkbufLocation");
  tear_down(f);
}

static void a_buffer_for_other_queues_leaves_its_slab(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  uint32_t family = raw_of(f.device).queue_family;
  VkbufBufferDescriptor descriptor = {.struct_size = sizeof descriptor,
                                      .size = 16,
                                      .usage = COPY_BOTH,
                                      .other_queue_family_count = 1};
  VkbufBuffer *buffer;
  NULL_IS_REFUSED(vkbuf_device_create_buffer(f.device, &descriptor, &buffer),
                  "other_queue_families");
  descriptor.other_queue_families = &family;
  OK(vkbuf_device_create_buffer(f.device, &descriptor, &buffer));
  REQUIRE(place_of(buffer).handle != place_of(f.buffer).handle);
  vkbuf_buffer_release(buffer);
  family = 99;
  REQUIRE(vkbuf_device_create_buffer(f.device, &descriptor, &buffer) < 0 &&
          strstr(vkbuf_last_error(), "99"));
  tear_down(f);
}

typedef struct {
  uint32_t count;
  VkbufHeap at[VK_MAX_MEMORY_HEAPS];
} Heaps;

static void add_heap(void *user_data, const VkbufHeap *heap) {
  Heaps *heaps = user_data;
  REQUIRE(heap->struct_size == sizeof *heap);
  heaps->at[heaps->count++] = *heap;
}

static void the_heaps_are_vulkans_and_add_up_to_the_report(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkPhysicalDeviceMemoryProperties real;
  Heaps heaps = {0};
  VkDeviceSize total = 0;
  vkGetPhysicalDeviceMemoryProperties(raw_of(f.device).physical_device, &real);
  OK(vkbuf_device_list_heaps(f.device, add_heap, &heaps));
  REQUIRE(heaps.count == real.memoryHeapCount);
  for (uint32_t i = 0; i < heaps.count; i++) {
    const VkbufHeap heap = heaps.at[i];
    REQUIRE(heap.size == real.memoryHeaps[i].size);
    REQUIRE(heap.device_local == (real.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT));
    REQUIRE(heap.has_driver_budget == (heap.driver_budget != 0));
    total += heap.allocated_bytes;
  }
  const VkbufBufferInfo info = info_of(f.buffer);
  REQUIRE(total == report_of(f).allocated_bytes);
  REQUIRE(!info.imported && heaps.at[info.heap].allocated_bytes >= 16);
  NULL_IS_REFUSED(vkbuf_device_list_heaps(f.device, NULL, NULL), "callback");
  NULL_IS_REFUSED(vkbuf_device_list_heaps(NULL, add_heap, &heaps), "device");
  tear_down(f);
}

static void reserved_memory_is_kept_until_a_trim_and_within_the_budget(void) {
  const VkbufDeviceOptions options = {.struct_size = sizeof options, .memory_budget = 64 * MIB};
  const Fixture f = set_up(&options, COPY_BOTH);
  OK(vkbuf_device_reserve(f.device, VKBUF_LOCATION_DEFAULT, 16 * MIB));
  REQUIRE(report_of(f).kept_bytes >= 16 * MIB);
  OK(vkbuf_device_trim(f.device));
  REQUIRE(report_of(f).kept_bytes == 0);
  FAILS(vkbuf_device_reserve(f.device, VKBUF_LOCATION_HOST, 65 * MIB), VKBUF_ERROR_OUT_OF_MEMORY,
        "reserve");
  REFUSED(vkbuf_device_reserve(f.device, 5, MIB), "5 is no VkbufLocation");
  NULL_IS_REFUSED(vkbuf_device_reserve(NULL, VKBUF_LOCATION_HOST, MIB), "device");
  tear_down(f);
}

static VkDeviceSize kept_after_a_free(VkDeviceSize kept_memory) {
  const VkbufDeviceOptions options = {.struct_size = sizeof options, .kept_memory = kept_memory};
  const Fixture f = set_up(&options, COPY_BOTH);
  const VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor, .size = 100 * MIB, .usage = COPY_BOTH};
  VkbufBuffer *large;
  OK(vkbuf_device_create_buffer(f.device, &descriptor, &large));
  vkbuf_buffer_release(large);
  wait_for_all_work(f);
  const VkDeviceSize kept = report_of(f).kept_bytes;
  tear_down(f);
  return kept;
}

static void freed_memory_is_kept_unless_the_option_says_otherwise(void) {
  REQUIRE(kept_after_a_free(0) >= 100 * MIB);
  REQUIRE(kept_after_a_free(1) == 0);
}

// The engine's own buffer, which it frees when vkbuf lets go.
typedef struct {
  VkDevice device;
  VkBuffer handle;
  VkDeviceMemory memory;
  char *bytes;
} Owned;

#define TRANSFER_BOTH (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT)

static Owned allocate(VkbufRawDevice raw) {
  const VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = 512, .usage = TRANSFER_BOTH};
  Owned owned = {.device = raw.device};
  VkMemoryRequirements needs;
  VkPhysicalDeviceMemoryProperties memory;
  REQUIRE(vkCreateBuffer(raw.device, &info, NULL, &owned.handle) == VK_SUCCESS);
  vkGetBufferMemoryRequirements(raw.device, owned.handle, &needs);
  vkGetPhysicalDeviceMemoryProperties(raw.physical_device, &memory);
  VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size, 0};
  while (!(memory.memoryTypes[allocation.memoryTypeIndex].propertyFlags &
           VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)) {
    allocation.memoryTypeIndex++;
  }
  void *bytes;
  REQUIRE(vkAllocateMemory(raw.device, &allocation, NULL, &owned.memory) == VK_SUCCESS);
  REQUIRE(vkBindBufferMemory(raw.device, owned.handle, owned.memory, 0) == VK_SUCCESS);
  REQUIRE(vkMapMemory(raw.device, owned.memory, 0, VK_WHOLE_SIZE, 0, &bytes) == VK_SUCCESS);
  owned.bytes = memset(bytes, 'e', 512);
  return owned;
}

static void release(void *user_data) {
  Owned *owned = user_data;
  REQUIRE(owned->bytes != NULL);
  vkDestroyBuffer(owned->device, owned->handle, NULL);
  vkFreeMemory(owned->device, owned->memory, NULL);
  owned->bytes = NULL;
}

static void an_import_keeps_its_bytes_and_is_released_after_its_last_use(void) {
  Fixture f = set_up(NULL, COPY_BOTH);
  Owned owned = allocate(raw_of(f.device));
  VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor, .size = 16, .usage = COPY_BOTH};
  VkbufImportOptions options = {sizeof options, owned.handle, 100, TRANSFER_BOTH, &owned, release};
  vkbuf_buffer_release(f.buffer);
#define IMPORT(options) vkbuf_device_import_buffer(f.device, &descriptor, options, &f.buffer)
  FAILS(IMPORT(&options), VKBUF_ERROR_VALIDATION, "256");
  NULL_IS_REFUSED(IMPORT(NULL), "options");
  options.offset = 256;
  descriptor.dedicated = VK_TRUE;
  REFUSED(IMPORT(&options), "an import has no");
  descriptor.dedicated = VK_FALSE;
  OK(IMPORT(&options));

  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 4, "abcd", 4));
  REQUIRE(holds(f, "eeeeabcdeeeeeeee") && memcmp(owned.bytes + 259, "eabcde", 6) == 0);
  REQUIRE(info_of(f.buffer).imported && place_of(f.buffer).handle == owned.handle);
  vkbuf_buffer_release(f.buffer);
  f.buffer = NULL;
  wait_for_all_work(f);
  OK(vkbuf_device_poll(f.device));
  REQUIRE(owned.bytes == NULL);
  tear_down(f);
}

int main(void) {
  only_the_hosts_locations_have_a_pointer();
  a_buffer_for_other_queues_leaves_its_slab();
  the_heaps_are_vulkans_and_add_up_to_the_report();
  reserved_memory_is_kept_until_a_trim_and_within_the_budget();
  freed_memory_is_kept_unless_the_option_says_otherwise();
  an_import_keeps_its_bytes_and_is_released_after_its_last_use();
}
