// The snapshot of a device's memory.

#include "support.h"

static VkbufMemoryMap *map_of(Fixture f) {
  VkbufMemoryMap *map;
  OK(vkbuf_device_get_memory_map(f.device, &map));
  return map;
}

// Checks that the parts cover the allocations, and gives the first with this use.
static VkbufMemoryPart find(VkbufMemoryMap *map, VkbufMemoryUse usage, VkDeviceSize total) {
  const VkbufMemoryAllocation *all;
  size_t count;
  VkbufMemoryPart found = {0};
  OK(vkbuf_memory_map_get_allocations(map, &all, &count));
  for (size_t i = 0; i < count; i++) {
    VkDeviceSize end = 0;
    for (size_t j = 0; j < all[i].part_count; j++) {
      const VkbufMemoryPart part = all[i].parts[j];
      REQUIRE(part.struct_size == sizeof part && part.start == end &&
              part.usage <= VKBUF_MEMORY_USE_HOLE);
      end = part.end;
      found = part.usage == usage && !found.end ? part : found;
    }
    REQUIRE(all[i].struct_size == sizeof *all && all[i].heap < VK_MAX_MEMORY_HEAPS &&
            all[i].size == end);
    total -= end;
  }
  REQUIRE(total == 0 && found.end != 0);
  return found;
}

static void a_map_shows_each_use_and_outlasts_the_device(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  const VkbufRawBuffer place = place_of(f.buffer);
  const VkbufArenaOptions arena_options = {.struct_size = sizeof arena_options, .label = "frame"};
  const VkbufPoolOptions pool_options = {.struct_size = sizeof pool_options,
                                         .label = "meshes",
                                         .usage = COPY_BOTH,
                                         .block_size = 4096};
  VkbufArena *arena;
  VkbufPool *pool;
  VkbufBuffer *gone;
  VkbufPending *read;
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_device_create_arena(f.device, &arena_options, &arena));
  OK(vkbuf_device_create_pool(f.device, &pool_options, &pool));
  OK(vkbuf_pool_create_buffer(pool, NULL, 1024, 4, &gone));
  OK(vkbuf_command_encoder_write_buffer(encoder, gone, 0, "abcd", 4));
  OK(vkbuf_command_encoder_read_buffer(encoder, gone, 0, 4, &read));
  VkSemaphore gate = close_gate(f);
  submit(f, encoder);
  vkbuf_buffer_release(gone);
  const VkDeviceSize total = report_of(f).allocated_bytes;
  VkbufMemoryMap *map = map_of(f);
  signal_timeline(f.device, gate, 1);
  await(read);
  drop_timeline(f, gate);
  vkbuf_arena_release(arena);
  vkbuf_pool_release(pool);
  tear_down(f);

  OK(vkbuf_memory_map_retain(map));
  vkbuf_memory_map_release(map);
  const VkbufMemoryPart subject = find(map, VKBUF_MEMORY_USE_BUFFER, total);
  REQUIRE(!strcmp(subject.label, "subject") && subject.size == 16 &&
          subject.handle == place.handle && subject.offset == place.offset);
  REQUIRE(!strcmp(find(map, VKBUF_MEMORY_USE_ARENA, total).label, "frame"));
  REQUIRE(!strcmp(find(map, VKBUF_MEMORY_USE_POOL_HOLE, total).label, "meshes"));
  REQUIRE(find(map, VKBUF_MEMORY_USE_PENDING_FREE, total).size == 1024);
  REQUIRE(find(map, VKBUF_MEMORY_USE_WRITES, total).label == NULL);
  REQUIRE(find(map, VKBUF_MEMORY_USE_READS, total).size >= 4);
  REQUIRE(find(map, VKBUF_MEMORY_USE_HOLE, total).handle == VK_NULL_HANDLE);

  const char *table;
  const char *svg;
  const char *again;
  OK(vkbuf_memory_map_to_string(map, &table));
  OK(vkbuf_memory_map_to_svg(map, &svg));
  OK(vkbuf_memory_map_to_string(map, &again));
  REQUIRE(table == again && strstr(table, "the arena \"frame\""));
  REQUIRE(!strncmp(svg, "<svg", 4) && strstr(svg, "subject") && strstr(svg, "</svg>"));
  vkbuf_memory_map_release(map);
}

static void a_destroyed_device_has_an_empty_map_and_nulls_are_refused(Fixture f) {
  const VkbufMemoryAllocation *all;
  const char *text;
  size_t count;
  OK(vkbuf_device_destroy(f.device));
  VkbufMemoryMap *map = map_of(f);
  VkbufMemoryMap *none;
  OK(vkbuf_memory_map_get_allocations(map, &all, &count));
  REQUIRE(all == NULL && count == 0);
  NULL_IS_REFUSED(vkbuf_device_get_memory_map(NULL, &none), "device");
  NO_PLACE(vkbuf_device_get_memory_map(f.device, NULL));
  NULL_IS_REFUSED(vkbuf_memory_map_get_allocations(NULL, &all, &count), "map");
  NULL_IS_REFUSED(vkbuf_memory_map_get_allocations(map, NULL, &count), "allocations");
  NULL_IS_REFUSED(vkbuf_memory_map_get_allocations(map, &all, NULL), "count");
  NULL_IS_REFUSED(vkbuf_memory_map_to_string(NULL, &text), "map");
  NULL_IS_REFUSED(vkbuf_memory_map_to_string(map, NULL), "text");
  NULL_IS_REFUSED(vkbuf_memory_map_to_svg(NULL, &text), "map");
  NULL_IS_REFUSED(vkbuf_memory_map_to_svg(map, NULL), "text");
  NULL_IS_REFUSED(vkbuf_memory_map_retain(NULL), "the handle");
  vkbuf_memory_map_release(map);
}

int main(void) {
  a_map_shows_each_use_and_outlasts_the_device();
  run(a_destroyed_device_has_an_empty_map_and_nulls_are_refused);
}
