// Adopting a device. Another of vkbuf's devices, which does nothing itself, plays the engine.

#include "support.h"

typedef struct {
  int locked;
  int locks;
  int releases;
} Engine;

static void lock(void *user_data) {
  Engine *engine = user_data;
  REQUIRE(!engine->locked && !engine->releases);
  engine->locked = 1;
  engine->locks++;
}

static void unlock(void *user_data) {
  Engine *engine = user_data;
  REQUIRE(engine->locked);
  engine->locked = 0;
}

static void release(void *user_data) { ((Engine *)user_data)->releases++; }

static VkbufEngineCallbacks callbacks_of(Engine *engine) {
  return (VkbufEngineCallbacks){.struct_size = sizeof(VkbufEngineCallbacks),
                                .user_data = engine,
                                .lock_queue = lock,
                                .unlock_queue = unlock,
                                .release = release};
}

static Fixture adopt(VkbufRawDevice raw, Engine *engine) {
  const VkbufEngineCallbacks callbacks = callbacks_of(engine);
  VkbufDevice *device;
  OK(vkbuf_device_from_raw(&raw, &callbacks, NULL, &device));
  return fixture_on(device, COPY_BOTH);
}

static void try_to_submit(void *fixture) {
  const Fixture *f = fixture;
  REQUIRE(vkbuf_queue_submit_raw(f->queue, NULL, 0, VK_NULL_HANDLE, NULL) < VKBUF_SUCCESS);
}

static void the_engines_lock_is_used_until_the_device_is_destroyed(VkbufRawDevice raw) {
  Engine engine = {0};
  Fixture f = adopt(raw, &engine);
  uint64_t submits;
  OK(vkbuf_queue_submit_raw(f.queue, NULL, 0, VK_NULL_HANDLE, NULL));
  OK(vkbuf_device_get_counter(f.device, "submits", &submits));
  REQUIRE(submits == 1 && engine.locks == 1 && !engine.locked);

  OK(vkbuf_device_with_queue_lock(f.device, try_to_submit, &f));
  REQUIRE(engine.locks == 2 && strstr(vkbuf_last_error(), "lock"));

  OK(vkbuf_device_destroy(f.device));
  REQUIRE(engine.releases == 1 && !engine.locked);
  OK(vkbuf_device_with_queue_lock(f.device, try_to_submit, &f));
  tear_down(f);
  REQUIRE(engine.releases == 1);
}

static void the_last_handle_releases_the_engine(VkbufRawDevice raw) {
  Engine engine = {0};
  const Fixture f = adopt(raw, &engine);
  VkbufSharedBuffer *shared;
  OK(vkbuf_buffer_share(f.buffer, &shared));
  OK(vkbuf_shared_buffer_retain(shared));
  wait_for_all_work(f);
  tear_down(f);
  vkbuf_shared_buffer_release(shared);
  REQUIRE(engine.releases == 0);
  vkbuf_shared_buffer_release(shared);
  REQUIRE(engine.releases == 1);
}

static void a_refused_device_is_never_released(VkbufRawDevice good) {
  Engine engine = {0};
  VkbufEngineCallbacks callbacks = callbacks_of(&engine);
  VkbufRawDevice raw[5] = {good, good, good, good, good};
  VkbufDevice *device;
  raw[0].get_instance_proc_addr = NULL;
  raw[1].other_queue_family_count = 1;
  raw[2].device = VK_NULL_HANDLE;
  raw[3].features = 0;
  raw[4].api_version = VK_API_VERSION_1_0;
#define ADOPT(raw) vkbuf_device_from_raw(&(raw), &callbacks, NULL, &device)
  REFUSED(ADOPT(raw[0]), "get_instance_proc_addr is null");
  REFUSED(ADOPT(raw[1]), "other_queue_families is null");
  FAILS(ADOPT(raw[2]), VKBUF_ERROR_UNSUPPORTED, "null");
  FAILS(ADOPT(raw[3]), VKBUF_ERROR_UNSUPPORTED, "imeline");
  FAILS(ADOPT(raw[4]), VKBUF_ERROR_UNSUPPORTED, "1.1");
  callbacks.unlock_queue = NULL;
  REFUSED(ADOPT(good), "unlock_queue is null");
  callbacks = callbacks_of(&engine);
  callbacks.lock_queue = NULL;
  REFUSED(ADOPT(good), ": lock_queue is null");
  REQUIRE(engine.releases == 0 && engine.locks == 0);
}

static void other_queue_families_are_copied(VkbufRawDevice raw) {
  uint32_t family = raw.queue_family;
  raw.other_queue_families = &family;
  raw.other_queue_family_count = 1;
  VkbufDevice *device;
  OK(vkbuf_device_from_raw(&raw, NULL, NULL, &device));
  family++;
  const VkbufRawDevice back = raw_of(device);
  REQUIRE(back.device == raw.device && back.queue == raw.queue && back.features == raw.features);
  REQUIRE(back.other_queue_family_count == 1 && *back.other_queue_families == raw.queue_family);
  vkbuf_device_release(device);
}

static void a_dedicated_buffer_has_its_own_handle(VkbufRawDevice raw) {
  Engine engine = {0};
  const Fixture f = adopt(raw, &engine);
  const VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor, .size = 20, .usage = COPY_BOTH, .dedicated = VK_TRUE};
  VkbufBuffer *dedicated;
  VkbufRawBuffer own = {.struct_size = sizeof own};
  VkbufRawBuffer other = own;
  OK(vkbuf_device_create_buffer(f.device, &descriptor, &dedicated));
  OK(vkbuf_buffer_get_raw(dedicated, &own));
  OK(vkbuf_buffer_get_raw(f.buffer, &other));
  REQUIRE(own.handle != other.handle && own.offset == 0 && own.size == 20);
  vkbuf_buffer_release(dedicated);
  tear_down(f);
}

static void a_submit_waits_and_signals(VkbufRawDevice raw) {
  Engine engine = {0};
  const Fixture f = adopt(raw, &engine);
  const VkFenceCreateInfo fence_info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  const VkbufSemaphoreValue wait = {new_timeline(f.device), 3};
  const VkbufSemaphoreValue signal = {wait.semaphore, 5};
  VkbufSubmitOptions options = {sizeof options, &wait, 1, &signal, 1, VK_NULL_HANDLE};
  REQUIRE(vkCreateFence(raw.device, &fence_info, NULL, &options.fence) == VK_SUCCESS);
  VkbufCommandBuffer *commands = finish(new_encoder(f));
  VkbufPending *done;
  OK(vkbuf_queue_submit_with(f.queue, &commands, 1, &options, &done));
  REQUIRE(vkbuf_pending_wait(done, 1000000) == VKBUF_TIMEOUT);

  signal_timeline(f.device, wait.semaphore, 3);
  REQUIRE(vkWaitForFences(raw.device, 1, &options.fence, VK_TRUE, UINT64_MAX) == VK_SUCCESS);
  await_timeline(f.device, signal.semaphore, 5);
  drop_timeline(f, wait.semaphore);
  vkDestroyFence(raw.device, options.fence, NULL);
  vkbuf_pending_release(done);
  vkbuf_command_buffer_release(commands);
  tear_down(f);
}

static VkResult no_memory(VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
  return info->allocationSize < (128 << 20) ? vkAllocateMemory(device, info, allocator, memory)
                                            : VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static PFN_vkVoidFunction device_function(VkDevice device, const char *name) {
  return !strcmp(name, "vkAllocateMemory") ? (PFN_vkVoidFunction)no_memory
                                           : vkGetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name) {
  return !strcmp(name, "vkGetDeviceProcAddr") ? (PFN_vkVoidFunction)device_function
                                              : vkGetInstanceProcAddr(instance, name);
}

static void the_drivers_result_comes_with_its_error(VkbufRawDevice raw) {
  Engine engine = {0};
  raw.get_instance_proc_addr = instance_function;
  const Fixture f = adopt(raw, &engine);
  const VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor, .label = "vast", .size = 128 << 20, .usage = COPY_BOTH};
  VkbufBuffer *vast;
  FAILS(vkbuf_device_create_buffer(f.device, &descriptor, &vast), VKBUF_ERROR_OUT_OF_MEMORY,
        "vast");
  REQUIRE(vkbuf_last_vk_result() == VK_ERROR_OUT_OF_DEVICE_MEMORY);
  REQUIRE(holds(f, "................"));
  tear_down(f);
}

int main(void) {
  VkbufDevice *lender;
  OK(vkbuf_device_create(NULL, &lender));
  const VkbufRawDevice raw = raw_of(lender);
  the_engines_lock_is_used_until_the_device_is_destroyed(raw);
  the_last_handle_releases_the_engine(raw);
  a_refused_device_is_never_released(raw);
  other_queue_families_are_copied(raw);
  a_dedicated_buffer_has_its_own_handle(raw);
  a_submit_waits_and_signals(raw);
  the_drivers_result_comes_with_its_error(raw);
  vkbuf_device_release(lender);
}
