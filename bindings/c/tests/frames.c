// Arenas, shares and the engine's own batches.

#include "engine.h"

static VkbufPending *submit_raw(Engine engine, VkCommandBuffer commands) {
  const VkSubmitInfo batch = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                              .commandBufferCount = 1,
                              .pCommandBuffers = &commands};
  VkbufPending *done;
  OK(vkbuf_queue_submit_raw(engine.f.queue, &batch, 1, VK_NULL_HANDLE, &done));
  return done;
}

// It has one block of 256 bytes.
static VkbufArena *new_arena(Fixture f) {
  const VkbufArenaOptions options = {
      .struct_size = sizeof options, .label = "frame", .block_size = 256, .budget = 256};
  VkbufArena *arena;
  OK(vkbuf_device_create_arena(f.device, &options, &arena));
  return arena;
}

static VkbufRawBuffer push(VkbufArena *arena, const char *text) {
  VkbufRawBuffer raw = {.struct_size = sizeof raw};
  OK(vkbuf_arena_push(arena, text, strlen(text), &raw));
  return raw;
}

static VkbufArenaFrame *end_frame(VkbufArena *arena) {
  VkbufArenaFrame *frame;
  OK(vkbuf_arena_end_frame(arena, &frame));
  return frame;
}

static void a_frame_is_one_submit_and_a_steady_one_has_no_barrier(void) {
  const Engine engine = start(COPY_BOTH, 0);
  VkbufArena *arena = new_arena(engine.f);
  const char *const texts[] = {"abcd", "efgh", "ijkl"};
  uint64_t barriers = 0;
  VkBuffer handle;
  OK(vkbuf_arena_get_handle(arena, &handle));
  OK(vkbuf_queue_write_buffer(engine.f.queue, engine.f.buffer, 12, "wxyz", 4));
  for (size_t i = 0; i < 3; i++) {
    const VkbufRawBuffer source = push(arena, texts[i]);
    VkbufArenaFrame *frame = end_frame(arena);
    VkbufPending *done = submit_raw(engine, copy(engine, source, 4 * i));
    OK(vkbuf_arena_recycle_with(arena, frame, done));
    vkbuf_arena_frame_release(frame);
    vkbuf_pending_release(done);
    barriers = i == 0 ? counter(engine.f, "barriers") : barriers;
    REQUIRE(source.handle == handle && counter(engine.f, "submits") == i + 1);
  }
  REQUIRE(counter(engine.f, "barriers") == barriers && holds(engine.f, "abcdefghijklwxyz"));
  vkbuf_arena_release(arena);
  stop(engine);
}

static void bytes_written_in_place_reach_a_second_kind_of_batch(void) {
  const Engine engine = start(COPY_BOTH, 0);
  VkbufArena *arena = new_arena(engine.f);
  VkbufRawBuffer source = push(arena, "a");
  void *data;
  OK(vkbuf_arena_alloc(arena, 8, 12, &data, &source));
  REQUIRE(source.offset == 12 && source.size == 8);
  memset(data, 'b', 3);
  VkbufArenaFrame *frame = end_frame(arena);

  const VkCommandBufferSubmitInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO,
                                              .commandBuffer = copy(engine, source, 4)};
  const VkSubmitInfo2 batch = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO_2,
                               .commandBufferInfoCount = 1,
                               .pCommandBufferInfos = &commands};
  const VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkFence fence;
  REQUIRE(vkCreateFence(engine.device, &info, NULL, &fence) == VK_SUCCESS);
  OK(vkbuf_queue_submit_raw2(engine.f.queue, &batch, 1, fence, NULL));
  REQUIRE(vkWaitForFences(engine.device, 1, &fence, VK_TRUE, UINT64_MAX) == VK_SUCCESS);
  OK(vkbuf_arena_recycle(arena, frame));
  REQUIRE(holds(engine.f, "....bbb........."));
  vkDestroyFence(engine.device, fence, NULL);
  vkbuf_arena_frame_release(frame);
  vkbuf_arena_release(arena);
  stop(engine);
}

static void a_full_arena_has_room_once_its_frame_is_recycled(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkSemaphore timeline = new_timeline(f.device);
  VkbufArena *arena = new_arena(f);
  VkbufRawBuffer raw = {.struct_size = sizeof raw};
  void *data;
  FAILS(vkbuf_arena_alloc(arena, 257, 1, &data, &raw), VKBUF_ERROR_OPERATION, "frame");
  FAILS(vkbuf_arena_alloc(arena, 4, 0, &data, &raw), VKBUF_ERROR_VALIDATION, "align");
  OK(vkbuf_arena_alloc(arena, 256, 1, &data, &raw));
  VkbufArenaFrame *frame = end_frame(arena);
  FAILS(vkbuf_arena_alloc(arena, 256, 1, &data, &raw), VKBUF_ERROR_WOULD_BLOCK, "frame");
  REQUIRE(data == NULL);

  NULL_IS_REFUSED(vkbuf_arena_recycle_after(arena, frame, VK_NULL_HANDLE, 1), "a semaphore");
  NULL_IS_REFUSED(vkbuf_arena_recycle_with(arena, frame, NULL), "pending");
  NULL_IS_REFUSED(vkbuf_arena_recycle(NULL, frame), "arena");
  OK(vkbuf_arena_recycle_after(arena, frame, timeline, 7));
  FAILS(vkbuf_arena_recycle(arena, frame), VKBUF_ERROR_OPERATION, "the frame is used up");
  signal_timeline(f.device, timeline, 7);
  OK(vkbuf_arena_alloc(arena, 256, 1, &data, &raw));
  vkbuf_arena_frame_release(frame);
  drop_timeline(f, timeline);

  // Only the bytes of the open frame hold off the device's end, and the refusal changes nothing.
  FAILS(vkbuf_device_destroy(f.device), VKBUF_ERROR_OPERATION, "frame");
  REQUIRE(holds(f, "................"));
  frame = end_frame(arena);
  OK(vkbuf_device_destroy(f.device));
  vkbuf_arena_frame_release(frame);
  vkbuf_arena_release(arena);
  tear_down(f);
}

static void a_share_that_ends_at_a_value_is_mapped_with_no_submit(void) {
  Engine engine = start(READABLE, VKBUF_BUFFER_USE_OVERWRITES);
  VkbufArena *arena = new_arena(engine.f);
  VkCommandBuffer commands = copy(engine, push(arena, "abcdefghijklmnop"), 0);
  VkbufArenaFrame *frame = end_frame(arena);
  VkbufPending *done = submit_raw(engine, commands);
  VkSemaphore semaphore;
  uint64_t value;
  OK(vkbuf_pending_get_semaphore(done, &semaphore, &value));

  OK(vkbuf_shared_buffer_retain(engine.shared));
  FAILS(vkbuf_shared_buffer_release_after(engine.shared, semaphore, value), VKBUF_ERROR_OPERATION,
        "other references");
  vkbuf_shared_buffer_release(engine.shared);
  NULL_IS_REFUSED(vkbuf_shared_buffer_release_after(engine.shared, VK_NULL_HANDLE, 1),
                  "a semaphore");
  NULL_IS_REFUSED(vkbuf_shared_buffer_release_after(NULL, semaphore, value), "shared");
  OK(vkbuf_shared_buffer_release_after(engine.shared, semaphore, value));
  engine.shared = NULL;

  VkbufPending *map;
  VkbufView *view;
  const void *data;
  OK(vkbuf_buffer_map_async(engine.f.buffer, VKBUF_MAP_MODE_READ, 0, 16, &map));
  REFUSED(vkbuf_arena_recycle_with(arena, frame, map), "not a submit");
  await(map);
  OK(vkbuf_buffer_get_mapped_range(engine.f.buffer, 0, 16, &data, &view));
  REQUIRE(memcmp(data, "abcdefghijklmnop", 16) == 0);
  REQUIRE(counter(engine.f, "submits") == 1);
  vkbuf_view_release(view);
  vkbuf_pending_release(done);
  vkbuf_arena_frame_release(frame);
  vkbuf_arena_release(arena);
  stop(engine);
}

static uint64_t bytes_zeroed_by_a_share(VkbufBufferUseFlags flags) {
  const Engine engine = start(COPY_BOTH, flags);
  wait_for_all_work(engine.f);
  const uint64_t bytes = counter(engine.f, "bytes_zeroed");
  stop(engine);
  return bytes;
}

// The padding after the buffer is zeroed either way.
static void a_share_that_overwrites_spares_the_zeroing(void) {
  REQUIRE(bytes_zeroed_by_a_share(VKBUF_BUFFER_USE_OVERWRITES) + 16 == bytes_zeroed_by_a_share(0));
}

static void bad_arguments_are_refused(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkbufArenaOptions options = {.struct_size = sizeof options, .location = 5};
  VkbufArena *arena;
  REFUSED(vkbuf_device_create_arena(f.device, &options, &arena), "5 is no VkbufLocation");
  options.location = VKBUF_LOCATION_DEVICE;
  FAILS(vkbuf_device_create_arena(f.device, &options, &arena), VKBUF_ERROR_VALIDATION,
        "create_arena");
  NULL_IS_REFUSED(vkbuf_device_create_arena(NULL, NULL, &arena), "device");
  NO_PLACE(vkbuf_device_create_arena(f.device, NULL, NULL));

  VkbufRawBuffer raw = {.struct_size = sizeof raw};
  arena = new_arena(f);
  NULL_IS_REFUSED(vkbuf_arena_push(NULL, "abcd", 4, &raw), "arena");
  NULL_IS_REFUSED(vkbuf_arena_push(arena, NULL, 4, &raw), "data");
  NULL_IS_REFUSED(vkbuf_arena_push(arena, "abcd", 4, NULL), "raw");
  NULL_IS_REFUSED(vkbuf_arena_alloc(arena, 4, 4, NULL, &raw), "data");
  NULL_IS_REFUSED(vkbuf_arena_get_handle(arena, NULL), "handle");
  NULL_IS_REFUSED(vkbuf_arena_recycle(arena, NULL), "frame");
  NO_PLACE(vkbuf_arena_end_frame(arena, NULL));
  REQUIRE(push(arena, "the refused calls took nothing").offset == 0);
  vkbuf_arena_release(arena);
  vkbuf_arena_release(NULL);
  vkbuf_arena_frame_release(NULL);

  const VkbufShareOptions unknown = {.struct_size = sizeof unknown, .flags = 2};
  VkbufSharedBuffer *shared;
  REFUSED(vkbuf_buffer_share_with(f.buffer, &unknown, &shared), "unknown bits");
  NULL_IS_REFUSED(vkbuf_buffer_share_with(f.buffer, NULL, &shared), "options");
  NULL_IS_REFUSED(vkbuf_queue_submit_raw(f.queue, NULL, 1, VK_NULL_HANDLE, NULL), "batches");
  NULL_IS_REFUSED(vkbuf_queue_submit_raw2(f.queue, NULL, 1, VK_NULL_HANDLE, NULL), "batches");
  NULL_IS_REFUSED(vkbuf_queue_submit_raw(NULL, NULL, 0, VK_NULL_HANDLE, NULL), "queue");

  VkbufRawDevice lent = raw_of(f.device);
  VkbufDevice *device;
  lent.features &= ~(VkbufRawFeatures)VKBUF_RAW_FEATURE_SYNCHRONIZATION_2;
  OK(vkbuf_device_from_raw(&lent, NULL, NULL, &device));
  const Fixture older = fixture_on(device, COPY_BOTH);
  FAILS(vkbuf_queue_submit_raw2(older.queue, NULL, 0, VK_NULL_HANDLE, NULL),
        VKBUF_ERROR_UNSUPPORTED, "synchronization2");
  tear_down(older);
  tear_down(f);
}

int main(void) {
  a_frame_is_one_submit_and_a_steady_one_has_no_barrier();
  bytes_written_in_place_reach_a_second_kind_of_batch();
  a_full_arena_has_room_once_its_frame_is_recycled();
  a_share_that_ends_at_a_value_is_mapped_with_no_submit();
  a_share_that_overwrites_spares_the_zeroing();
  bad_arguments_are_refused();
}
