// Pools, and moving buffers to join free space.

#include "support.h"
#include <pthread.h>

// It has one block of 4 KiB.
static VkbufPool *new_pool(Fixture f) {
  const VkbufPoolOptions options = {.struct_size = sizeof options,
                                    .label = "meshes",
                                    .usage = COPY_BOTH,
                                    .block_size = 4096,
                                    .budget = 4096};
  VkbufPool *pool;
  OK(vkbuf_device_create_pool(f.device, &options, &pool));
  return pool;
}

static VkbufBuffer *cut(VkbufPool *pool, VkDeviceSize size, VkDeviceSize align) {
  VkbufBuffer *buffer;
  OK(vkbuf_pool_create_buffer(pool, "mesh", size, align, &buffer));
  return buffer;
}

static int has(Fixture f, VkbufBuffer *buffer, const char *expected) {
  f.buffer = buffer;
  return holds(f, expected);
}

static void a_pools_buffers_share_its_handle_and_outlive_it(Fixture f) {
  VkbufPool *pool = new_pool(f);
  VkbufBuffer *first = cut(pool, 20, 4);
  VkbufBuffer *second = cut(pool, 16, 36);
  VkBuffer handle;
  OK(vkbuf_pool_retain(pool));
  vkbuf_pool_release(pool);
  OK(vkbuf_pool_get_handle(pool, &handle));
  vkbuf_pool_release(pool);
  REQUIRE(place_of(first).handle == handle && place_of(second).handle == handle);
  REQUIRE(place_of(second).offset == 36 && info_of(second).usage == COPY_BOTH &&
          !strcmp(info_of(second).label, "mesh"));
  OK(vkbuf_queue_write_buffer(f.queue, second, 4, "abcd", 4));
  REQUIRE(has(f, second, "....abcd........") && has(f, first, "................"));
  vkbuf_buffer_release(first);
  vkbuf_buffer_release(second);
}

static void each_option_of_a_pool_is_used_or_refused(Fixture f) {
  uint32_t family = 99;
  VkbufPoolOptions options = {.struct_size = sizeof options, .label = "scratch", .location = 5};
  VkbufPool *pool;
  VkbufBuffer *buffer;
#define CREATE() vkbuf_device_create_pool(f.device, &options, &pool)
  REFUSED(CREATE(), "5 is no VkbufLocation");
  options.location = VKBUF_LOCATION_HOST;
  FAILS(CREATE(), VKBUF_ERROR_VALIDATION, "scratch");
  options.usage = READABLE;
  FAILS(CREATE(), VKBUF_ERROR_VALIDATION, "mapped");
  options.usage = COPY_BOTH;
  options.other_queue_family_count = 1;
  NULL_IS_REFUSED(CREATE(), "other_queue_families");
  options.other_queue_families = &family;
  FAILS(CREATE(), VKBUF_ERROR_VALIDATION, "99");
  family = raw_of(f.device).queue_family;
  options.budget = 255;
  FAILS(CREATE(), VKBUF_ERROR_VALIDATION, "budget");
  options.budget = 0;
  options.extra_usage = VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT;
  NULL_IS_REFUSED(vkbuf_device_create_pool(NULL, &options, &pool), "device");
  NULL_IS_REFUSED(vkbuf_device_create_pool(f.device, NULL, &pool), "options");
  NO_PLACE(vkbuf_device_create_pool(f.device, &options, NULL));
  OK(CREATE());

  VkBuffer handle;
  FAILS(vkbuf_pool_create_buffer(pool, NULL, 16, 0, &buffer), VKBUF_ERROR_VALIDATION, "align");
  NULL_IS_REFUSED(vkbuf_pool_create_buffer(NULL, NULL, 16, 4, &buffer), "pool");
  NO_PLACE(vkbuf_pool_create_buffer(pool, NULL, 16, 4, NULL));
  NULL_IS_REFUSED(vkbuf_pool_get_handle(NULL, &handle), "pool");
  NULL_IS_REFUSED(vkbuf_pool_get_handle(pool, NULL), "handle");
  NULL_IS_REFUSED(vkbuf_pool_retain(NULL), "the handle");

  // The layer refuses this view unless the block has the extra usage.
  VkbufSharedBuffer *shared;
  VkBufferView view;
  void *data;
  buffer = cut(pool, 16, 256);
  const VkBufferViewCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                       .buffer = place_of(buffer).handle,
                                       .format = VK_FORMAT_R32_UINT,
                                       .offset = place_of(buffer).offset,
                                       .range = 16};
  REQUIRE(vkCreateBufferView(raw_of(f.device).device, &info, NULL, &view) == VK_SUCCESS);
  vkDestroyBufferView(raw_of(f.device).device, view, NULL);
  OK(vkbuf_buffer_share(buffer, &shared));
  OK(vkbuf_shared_buffer_get_host_pointer(shared, &data));
  REQUIRE(data != NULL);
  vkbuf_shared_buffer_release(shared);
  vkbuf_buffer_release(buffer);
  vkbuf_pool_release(pool);
}

// A pool with a hole of 2 KiB, a mesh of 1 KiB, and a hole of 1 KiB. Moving the mesh joins them.
typedef struct {
  VkbufPool *pool;
  VkbufBuffer *mesh;
} Holes;

#define MESH "abcdefghijklmnop"

static Holes make_holes(Fixture f) {
  Holes holes = {new_pool(f), NULL};
  VkbufBuffer *gone = cut(holes.pool, 2048, 4);
  VkbufBuffer *large;
  holes.mesh = cut(holes.pool, 1024, 4);
  OK(vkbuf_queue_write_buffer(f.queue, holes.mesh, 0, MESH, 16));
  vkbuf_buffer_release(gone);
  FAILS(vkbuf_pool_create_buffer(holes.pool, NULL, 3072, 4, &large), VKBUF_ERROR_OUT_OF_MEMORY,
        "meshes");
  return holes;
}

// Releases the pool.
static void require_joined(Fixture f, Holes holes) {
  REQUIRE(place_of(holes.mesh).offset != 2048 && has(f, holes.mesh, MESH));
  vkbuf_buffer_release(cut(holes.pool, 3072, 4));
  vkbuf_pool_release(holes.pool);
}

#define NONE SIZE_MAX

// The position of the one that moved, if any did.
static size_t defragment(Fixture f, VkbufBuffer *first, VkbufBuffer *second) {
  VkbufBuffer *const buffers[] = {first, second};
  size_t moved[] = {NONE, NONE};
  size_t count;
  OK(vkbuf_queue_defragment(f.queue, buffers, 2, 1 << 20, moved, &count));
  REQUIRE(count == (moved[0] != NONE) && moved[1] == NONE);
  return moved[0];
}

static size_t defragment_shared(Fixture f, VkbufSharedBuffer *first, VkbufSharedBuffer *second) {
  VkbufSharedBuffer *const buffers[] = {first, second};
  size_t moved[] = {NONE, NONE};
  size_t count;
  OK(vkbuf_queue_defragment_shared(f.queue, buffers, 2, 1 << 20, moved, &count));
  REQUIRE(count == (moved[0] != NONE) && moved[1] == NONE);
  return moved[0];
}

static void a_buffer_moves_only_through_its_one_reference(Fixture f) {
  const Holes holes = make_holes(f);
  REQUIRE(defragment(f, holes.mesh, holes.mesh) == NONE);
  OK(vkbuf_buffer_retain(holes.mesh));
  REQUIRE(defragment(f, holes.mesh, NULL) == NONE);
  vkbuf_buffer_release(holes.mesh);
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_command_encoder_clear_buffer(encoder, holes.mesh, 16, 4));
  REQUIRE(defragment(f, holes.mesh, NULL) == NONE);
  submit(f, encoder);
  REQUIRE(defragment(f, NULL, holes.mesh) == 1);
  require_joined(f, holes);
  REQUIRE(defragment(f, NULL, holes.mesh) == NONE);
  vkbuf_buffer_release(holes.mesh);
}

static void a_shared_buffer_moves_once_its_guard_holds_the_only_reference(Fixture f) {
  const Holes holes = make_holes(f);
  VkbufSharedBuffer *shared;
  VkbufSharedBuffer *again;
  VkbufBuffer *lent;
  OK(vkbuf_buffer_share(holes.mesh, &shared));
  REQUIRE(defragment_shared(f, shared, NULL) == NONE && defragment(f, holes.mesh, NULL) == NONE);
  vkbuf_buffer_release(holes.mesh);
  NULL_IS_REFUSED(vkbuf_shared_buffer_get_buffer(NULL, &lent), "shared");
  NULL_IS_REFUSED(vkbuf_shared_buffer_get_buffer(shared, NULL), "buffer");
  OK(vkbuf_shared_buffer_get_buffer(shared, &lent));
  REQUIRE(lent == holes.mesh && defragment(f, lent, NULL) == NONE);
  REQUIRE(defragment_shared(f, shared, shared) == NONE);
  OK(vkbuf_shared_buffer_retain(shared));
  REQUIRE(defragment_shared(f, shared, NULL) == NONE);
  vkbuf_shared_buffer_release(shared);
  OK(vkbuf_buffer_share(lent, &again));
  REQUIRE(defragment_shared(f, shared, again) == NONE);
  wait_for_all_work(f);
  vkbuf_shared_buffer_release(again);

  VkbufRawBuffer raw = {.struct_size = sizeof raw};
  REQUIRE(defragment_shared(f, NULL, shared) == 1);
  OK(vkbuf_shared_buffer_get_raw(shared, &raw));
  REQUIRE(raw.offset == place_of(lent).offset);
  require_joined(f, holes);
  vkbuf_shared_buffer_release(shared);
}

// Takes over the reference to the fixture's buffer, which cannot move until that is released.
static void *use_and_release(void *fixture) {
  const Fixture *f = fixture;
  for (int i = 0; i < 200; i++) {
    OK(vkbuf_queue_write_buffer(f->queue, f->buffer, 0, i % 2 ? MESH : "................", 16));
    REQUIRE(place_of(f->buffer).offset == 2048);
  }
  vkbuf_buffer_release(f->buffer);
  return NULL;
}

static void a_buffer_stays_while_another_thread_holds_a_reference(Fixture f) {
  const Holes holes = make_holes(f);
  Fixture other = {f.device, f.queue, holes.mesh};
  pthread_t thread;
  OK(vkbuf_buffer_retain(holes.mesh));
  REQUIRE(pthread_create(&thread, NULL, use_and_release, &other) == 0);
  while (defragment(f, holes.mesh, NULL) == NONE) {
  }
  REQUIRE(pthread_join(thread, NULL) == 0);
  require_joined(f, holes);
  vkbuf_buffer_release(holes.mesh);
}

static void a_refused_call_moves_nothing(Fixture f) {
  const Fixture stranger = set_up(NULL, COPY_BOTH);
  const Holes holes = make_holes(f);
  VkbufBuffer *const buffers[] = {holes.mesh, stranger.buffer};
  size_t moved[2];
  size_t count = 7;
  FAILS(vkbuf_queue_defragment(f.queue, buffers, 2, 4096, moved, &count), VKBUF_ERROR_VALIDATION,
        "subject");
  NULL_IS_REFUSED(vkbuf_queue_defragment(NULL, buffers, 1, 4096, moved, &count), "queue");
  NULL_IS_REFUSED(vkbuf_queue_defragment(f.queue, NULL, 1, 4096, moved, &count), "buffers");
  NULL_IS_REFUSED(vkbuf_queue_defragment(f.queue, buffers, 1, 4096, NULL, &count), "moved");
  NULL_IS_REFUSED(vkbuf_queue_defragment(f.queue, buffers, 1, 4096, moved, NULL), "moved_count");
  REFUSED(vkbuf_queue_defragment(f.queue, buffers, SIZE_MAX, 4096, moved, &count), "length");
  OK(vkbuf_queue_defragment(f.queue, NULL, 0, 4096, NULL, &count));

  VkbufSharedBuffer *shared;
  OK(vkbuf_buffer_share(holes.mesh, &shared));
  vkbuf_buffer_release(holes.mesh);
  FAILS(vkbuf_queue_defragment_shared(stranger.queue, &shared, 1, 4096, moved, &count),
        VKBUF_ERROR_VALIDATION, "mesh");
  NULL_IS_REFUSED(vkbuf_queue_defragment_shared(f.queue, NULL, 1, 4096, moved, &count), "buffers");
  wait_for_all_work(f);
  REQUIRE(count == 0 && place_of(holes.mesh).offset == 2048 && has(f, holes.mesh, MESH));
  vkbuf_shared_buffer_release(shared);
  vkbuf_pool_release(holes.pool);
  tear_down(stranger);
}

int main(void) {
  run(a_pools_buffers_share_its_handle_and_outlive_it);
  run(each_option_of_a_pool_is_used_or_refused);
  run(a_buffer_moves_only_through_its_one_reference);
  run(a_shared_buffer_moves_once_its_guard_holds_the_only_reference);
  run(a_buffer_stays_while_another_thread_holds_a_reference);
  run(a_refused_call_moves_nothing);
}
