// Uploaders, on the main queue and on a transfer queue.

#include "support.h"

static VkbufUploader *new_uploader(Fixture f) {
  const VkbufUploaderOptions options = {sizeof options, "loader", 1024};
  VkbufUploader *uploader;
  OK(vkbuf_device_create_uploader(f.device, &options, &uploader));
  return uploader;
}

static void flush(VkbufUploader *uploader) {
  VkbufPending *done;
  OK(vkbuf_uploader_flush(uploader, &done));
  await(done);
}

static void writes_arrive_at_a_flush_or_a_release_unless_they_are_discarded(Fixture f) {
  VkbufUploader *uploader = new_uploader(f);
  VkbufWriteView *view;
  void *data;
  OK(vkbuf_uploader_write_buffer(uploader, f.buffer, 0, "abcd", 4));
  OK(vkbuf_uploader_write_buffer_with(uploader, f.buffer, 4, 4, &data, &view));
  memset(data, 'e', 3);
  OK(vkbuf_write_view_finish(view));
  vkbuf_write_view_release(view);
  REQUIRE(holds(f, "................"));
  flush(uploader);
  REQUIRE(holds(f, "abcdeee........."));
  OK(vkbuf_uploader_write_buffer(uploader, f.buffer, 8, "fghi", 4));
  vkbuf_uploader_release(uploader);

  uploader = new_uploader(f);
  OK(vkbuf_uploader_write_buffer(uploader, f.buffer, 12, "jklm", 4));
  OK(vkbuf_uploader_discard(uploader));
  FAILS(vkbuf_uploader_flush(uploader, NULL), VKBUF_ERROR_OPERATION, "the uploader is used up");
  vkbuf_uploader_release(uploader);
  REQUIRE(holds(f, "abcdeee.fghi...."));
}

static void bytes_and_views_take_any_alignment(Fixture f) {
  VkbufUploader *uploader = new_uploader(f);
  VkbufWriteView *view;
  void *data;
  OK(vkbuf_uploader_write_bytes(uploader, f.buffer, 1, "abcdef", 6));
  OK(vkbuf_uploader_write_buffer_with(uploader, f.buffer, 9, 2, &data, &view));
  memset(data, 'g', 2);
  OK(vkbuf_write_view_finish(view));
  vkbuf_write_view_release(view);
  FAILS(vkbuf_uploader_write_bytes(uploader, f.buffer, 15, "ab", 2), VKBUF_ERROR_VALIDATION,
        "15..17");
  NULL_IS_REFUSED(vkbuf_uploader_write_bytes(NULL, f.buffer, 0, "ab", 2), "uploader");
  NULL_IS_REFUSED(vkbuf_uploader_write_bytes(uploader, NULL, 0, "ab", 2), "buffer");
  NULL_IS_REFUSED(vkbuf_uploader_write_bytes(uploader, f.buffer, 0, NULL, 2), "data");
  vkbuf_uploader_release(uploader);
  REQUIRE(holds(f, ".abcdef..gg....."));
}

typedef struct {
  VkbufUploader *uploader;
  VkbufRawBuffer target;
  VkBool32 keep;
} Upload;

static VkBool32 copy(void *user_data, VkCommandBuffer commands, const VkbufRawBuffer *source) {
  const Upload *upload = user_data;
  const VkBufferCopy region = {source->offset, upload->target.offset, source->size};
  REQUIRE(source->struct_size == sizeof *source && source->offset % 12 == 0);
  vkCmdCopyBuffer(commands, source->handle, upload->target.handle, 1, &region);
  FAILS(vkbuf_uploader_flush(upload->uploader, NULL), VKBUF_ERROR_OPERATION, "another call");
  FAILS(vkbuf_uploader_discard_raw(upload->uploader), VKBUF_ERROR_OPERATION, "another call");
  return upload->keep;
}

// A second vkbuf device on the same VkDevice makes the uploads, so the target is none of its
// memory.
static void recorded_commands_run_unless_they_are_dropped_or_discarded(Fixture f) {
  const VkbufRawDevice raw = raw_of(f.device);
  VkbufDevice *device;
  VkbufSharedBuffer *shared;
  OK(vkbuf_device_from_raw(&raw, NULL, NULL, &device));
  OK(vkbuf_buffer_share(f.buffer, &shared));
  wait_for_all_work(f);
  const Fixture loader = fixture_on(device, COPY_BOTH);
  Upload upload = {new_uploader(loader), place_of(f.buffer), VK_TRUE};
  uint32_t family = 99;
  OK(vkbuf_uploader_get_queue_family(upload.uploader, &family));
  REQUIRE(family == raw.queue_family);

  OK(vkbuf_uploader_record_raw(upload.uploader, "abc", 3, 12, copy, &upload));
  upload.target.offset += 4;
  upload.keep = VK_FALSE;
  FAILS(vkbuf_uploader_record_raw(upload.uploader, "def", 3, 12, copy, &upload), VKBUF_ERROR_ABORT,
        "dropped its commands");
  upload.target.offset += 4;
  upload.keep = VK_TRUE;
  OK(vkbuf_uploader_record_raw(upload.uploader, "ghi", 3, 12, copy, &upload));
  flush(upload.uploader);
  REQUIRE(holds(f, "abc.....ghi....."));

  upload.target.offset += 4;
  OK(vkbuf_uploader_write_buffer(upload.uploader, loader.buffer, 4, "kept", 4));
  OK(vkbuf_uploader_record_raw(upload.uploader, "jkl", 3, 12, copy, &upload));
  OK(vkbuf_uploader_discard_raw(upload.uploader));
  flush(upload.uploader);
  REQUIRE(holds(f, "abc.....ghi.....") && holds(loader, "....kept........"));
  vkbuf_uploader_release(upload.uploader);
  vkbuf_shared_buffer_release(shared);
  OK(vkbuf_device_destroy(loader.device));
  tear_down(loader);
}

static VkBool32 note_size(void *size, VkCommandBuffer commands, const VkbufRawBuffer *source) {
  *(VkDeviceSize *)size = source->size;
  return commands != VK_NULL_HANDLE;
}

static void one_recording_may_pass_the_budget(Fixture f) {
  static const char texels[4096];
  VkbufUploader *uploader = new_uploader(f);
  VkDeviceSize staged = 0;
  OK(vkbuf_uploader_record_raw(uploader, texels, sizeof texels, 4, note_size, &staged));
  REQUIRE(staged == sizeof texels);
  vkbuf_uploader_release(uploader);
}

static void release_uploader(void *uploader) { vkbuf_uploader_release(uploader); }

static void a_release_under_the_queues_lock_still_delivers_the_writes(Fixture f) {
  VkbufUploader *uploader = new_uploader(f);
  OK(vkbuf_uploader_write_buffer(uploader, f.buffer, 0, "abcd", 4));
  OK(vkbuf_device_with_queue_lock(f.device, release_uploader, uploader));
  REQUIRE(counter(f, "submits") == 0);
  wait_for_all_work(f);
  REQUIRE(holds(f, "abcd............"));
}

// The uploader's device imports the engine's buffer, so the bytes can be read after it has gone.
static void destroying_the_device_sends_the_batch(Fixture engine) {
  const VkbufRawDevice raw = raw_of(engine.device);
  const VkbufRawBuffer place = place_of(engine.buffer);
  const VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor, .size = 16, .usage = COPY_BOTH};
  const VkbufImportOptions options = {.struct_size = sizeof options,
                                      .handle = place.handle,
                                      .offset = place.offset,
                                      .vulkan_usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkbufSharedBuffer *shared;
  Fixture f = {0};
  OK(vkbuf_buffer_share(engine.buffer, &shared));
  wait_for_all_work(engine);
  OK(vkbuf_device_from_raw(&raw, NULL, NULL, &f.device));
  OK(vkbuf_device_import_buffer(f.device, &descriptor, &options, &f.buffer));
  VkbufUploader *uploader = new_uploader(f);
  OK(vkbuf_uploader_write_buffer(uploader, f.buffer, 4, "abcd", 4));
  OK(vkbuf_device_destroy(f.device));
  REQUIRE(holds(engine, "....abcd........"));
  vkbuf_uploader_release(uploader);
  vkbuf_shared_buffer_release(shared);
  tear_down(f);
}

static void bad_arguments_are_refused(Fixture f) {
  const VkbufUploaderOptions options = {.struct_size = sizeof options, .budget = 1};
  VkbufUploader *uploader;
  VkbufWriteView *view;
  void *data;
  FAILS(vkbuf_device_create_uploader(f.device, &options, &uploader), VKBUF_ERROR_VALIDATION,
        "budget");
  NULL_IS_REFUSED(vkbuf_device_create_uploader(NULL, NULL, &uploader), "device");
  NO_PLACE(vkbuf_device_create_uploader(f.device, NULL, NULL));
  uploader = new_uploader(f);
  FAILS(vkbuf_uploader_write_buffer(uploader, f.buffer, 16, "abcd", 4), VKBUF_ERROR_VALIDATION,
        "16..20");
  FAILS(vkbuf_uploader_record_raw(uploader, "abcd", 4, 0, copy, NULL), VKBUF_ERROR_VALIDATION,
        "align");
  NULL_IS_REFUSED(vkbuf_uploader_write_buffer(NULL, f.buffer, 0, "abcd", 4), "uploader");
  NULL_IS_REFUSED(vkbuf_uploader_write_buffer(uploader, NULL, 0, "abcd", 4), "buffer");
  NULL_IS_REFUSED(vkbuf_uploader_write_buffer(uploader, f.buffer, 0, NULL, 4), "data");
  NULL_IS_REFUSED(vkbuf_uploader_write_buffer_with(NULL, f.buffer, 0, 4, &data, &view), "uploader");
  NULL_IS_REFUSED(vkbuf_uploader_record_raw(uploader, "abcd", 4, 4, NULL, NULL), "callback");
  NULL_IS_REFUSED(vkbuf_uploader_get_queue_family(uploader, NULL), "family");
  NULL_IS_REFUSED(vkbuf_uploader_flush(NULL, NULL), "uploader");
  NULL_IS_REFUSED(vkbuf_uploader_discard(NULL), "uploader");
  NULL_IS_REFUSED(vkbuf_uploader_discard_raw(NULL), "uploader");
  vkbuf_uploader_release(uploader);
}

// lavapipe has one queue, so the address of this struct stands for a second, and its submits are
// passed on to the first.
static struct {
  VkQueue real;
  int locked;
  int submits;
} second;

static VkResult submit_to(VkQueue queue, uint32_t count, const VkSubmitInfo *batches,
                          VkFence fence) {
  const int is_second = queue == (VkQueue)&second;
  REQUIRE(second.locked == is_second);
  second.submits += is_second;
  return vkQueueSubmit(second.real, count, batches, fence);
}

static PFN_vkVoidFunction device_function(VkDevice device, const char *name) {
  return !strcmp(name, "vkQueueSubmit") ? (PFN_vkVoidFunction)submit_to
                                        : vkGetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name) {
  return !strcmp(name, "vkGetDeviceProcAddr") ? (PFN_vkVoidFunction)device_function
                                              : vkGetInstanceProcAddr(instance, name);
}

static void lock(void *locked) { REQUIRE((*(int *)locked)++ == 0); }
static void unlock(void *locked) { REQUIRE(--*(int *)locked == 0); }
static void note_lock(void *seen) { *(int *)seen = second.locked; }

static VkbufLimits limits_of(Fixture f) {
  VkbufLimits limits = {.struct_size = sizeof limits};
  OK(vkbuf_device_get_limits(f.device, &limits));
  return limits;
}

static void a_lent_transfer_queue_takes_the_uploads_under_its_own_lock(Fixture lender) {
  VkbufRawDevice raw = raw_of(lender.device);
  int seen = -1;
  REQUIRE(raw.transfer_queue == VK_NULL_HANDLE && !limits_of(lender).has_transfer_queue);
  OK(vkbuf_device_with_transfer_queue_lock(lender.device, note_lock, &seen));
  REQUIRE(seen == 0);

  VkbufEngineCallbacks callbacks = {
      .struct_size = sizeof callbacks, .user_data = &second.locked, .lock_transfer_queue = lock};
  VkbufDevice *device;
  second.real = raw.queue;
  raw.get_instance_proc_addr = instance_function;
  raw.transfer_queue = (VkQueue)&second;
  raw.transfer_queue_family = raw.queue_family;
  NULL_IS_REFUSED(vkbuf_device_from_raw(&raw, &callbacks, NULL, &device), "unlock_transfer_queue");
  callbacks.unlock_transfer_queue = unlock;
  OK(vkbuf_device_from_raw(&raw, &callbacks, NULL, &device));
  const Fixture f = fixture_on(device, COPY_BOTH);
  REQUIRE(raw_of(device).transfer_queue == raw.transfer_queue && limits_of(f).has_transfer_queue);
  REQUIRE(limits_of(f).transfer_queue_family == raw.queue_family);

  writes_arrive_at_a_flush_or_a_release_unless_they_are_discarded(f);
  OK(vkbuf_device_with_transfer_queue_lock(device, note_lock, &seen));
  NULL_IS_REFUSED(vkbuf_device_with_transfer_queue_lock(device, NULL, NULL), "callback");
  REQUIRE(seen == 1 && second.submits == 2);
  tear_down(f);
}

static void a_device_has_a_transfer_queue_if_it_asks_and_a_family_is_spare(void) {
  const VkbufDeviceOptions options = {.struct_size = sizeof options,
                                      .transfer_queue = VKBUF_SWITCH_ON};
  const Fixture f = set_up(&options, COPY_BOTH);
  uint32_t families;
  vkGetPhysicalDeviceQueueFamilyProperties(raw_of(f.device).physical_device, &families, NULL);
  REQUIRE(limits_of(f).has_transfer_queue == (families > 1));
  tear_down(f);
}

int main(void) {
  run(writes_arrive_at_a_flush_or_a_release_unless_they_are_discarded);
  run(bytes_and_views_take_any_alignment);
  run(recorded_commands_run_unless_they_are_dropped_or_discarded);
  run(one_recording_may_pass_the_budget);
  run(a_release_under_the_queues_lock_still_delivers_the_writes);
  run(destroying_the_device_sends_the_batch);
  run(bad_arguments_are_refused);
  run(a_lent_transfer_queue_takes_the_uploads_under_its_own_lock);
  a_device_has_a_transfer_queue_if_it_asks_and_a_family_is_spare();
}
