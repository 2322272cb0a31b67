// Each call reaches the Rust API with its arguments in place, and brings its errors back.

#include "support.h"
#include <pthread.h>

static void writes_and_commands_change_their_own_bytes(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 4, "abcd", 4));
  OK(vkbuf_queue_try_write_buffer(f.queue, f.buffer, 12, "efgh", 4));
  OK(vkbuf_queue_write_bytes(f.queue, f.buffer, 1, "ij", 2));
  REQUIRE(holds(f, ".ij.abcd....efgh"));

  VkbufBuffer *digits;
  OK(vkbuf_device_create_buffer_init(f.device, NULL, COPY_BOTH, "01234567", 8, &digits));
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_command_encoder_push_debug_group(encoder, "group"));
  OK(vkbuf_command_encoder_fill_buffer(encoder, f.buffer, 4, VK_WHOLE_SIZE, 0x7a7a7a7a));
  OK(vkbuf_command_encoder_clear_buffer(encoder, f.buffer, 12, VK_WHOLE_SIZE));
  OK(vkbuf_command_encoder_insert_debug_marker(encoder, NULL));
  OK(vkbuf_command_encoder_copy_buffer_to_buffer(encoder, digits, 4, f.buffer, 8, VK_WHOLE_SIZE));
  OK(vkbuf_command_encoder_write_buffer(encoder, digits, 0, "klmn", 4));
  OK(vkbuf_command_encoder_copy_bytes(encoder, digits, 1, f.buffer, 13, 2));
  OK(vkbuf_command_encoder_pop_debug_group(encoder));
  vkbuf_buffer_release(digits);
  submit(f, encoder);
  REQUIRE(holds(f, ".ij.zzzz4567.lm."));
  tear_down(f);
}

static void an_encoder_writes_bytes_at_any_alignment(Fixture f) {
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_command_encoder_write_buffer(encoder, f.buffer, 0, "klmnopqr", 8));
  OK(vkbuf_command_encoder_write_bytes(encoder, f.buffer, 1, "abcdef", 6));
  submit(f, encoder);
  REQUIRE(holds(f, "kabcdefr........"));

  VkbufCommandEncoder *spoilt[] = {new_encoder(f), new_encoder(f), new_encoder(f)};
  FAILS(vkbuf_command_encoder_write_bytes(spoilt[0], f.buffer, 15, "ab", 2), VKBUF_ERROR_VALIDATION,
        "15..17");
  NULL_IS_REFUSED(vkbuf_command_encoder_write_bytes(spoilt[1], NULL, 0, "ab", 2), "buffer");
  NULL_IS_REFUSED(vkbuf_command_encoder_write_bytes(spoilt[2], f.buffer, 0, NULL, 2), "data");
  NULL_IS_REFUSED(vkbuf_command_encoder_write_bytes(NULL, f.buffer, 0, "ab", 2), "encoder");
  for (size_t i = 0; i < 3; i++) {
    vkbuf_command_encoder_release(spoilt[i]);
  }
}

static VkBool32 is_ready(VkbufPending *pending) {
  VkBool32 ready;
  OK(vkbuf_pending_is_ready(pending, &ready));
  return ready;
}

static void a_read_is_collected_into_the_callers_memory(Fixture f) {
  VkbufCommandEncoder *encoder = new_encoder(f);
  VkbufPending *read;
  VkbufPending *done;
  VkBool32 ready;
  char text[] = "-----";
  OK(vkbuf_command_encoder_write_buffer(encoder, f.buffer, 0, "abcd", 4));
  OK(vkbuf_command_encoder_read_buffer(encoder, f.buffer, 1, 3, &read));
  FAILS(vkbuf_pending_wait_into(read, text, 3), VKBUF_ERROR_OPERATION, "submit");
  REQUIRE(!is_ready(read));
  submit(f, encoder);
  OK(vkbuf_queue_flush(f.queue, &done));
  OK(vkbuf_pending_wait(done, UINT64_MAX));

  // The bytes are still in vkbuf's own memory, so the check has not copied them.
  const VkDeviceSize held = report_of(f).held_bytes;
  REQUIRE(is_ready(done) && is_ready(read) && held > 0 && report_of(f).held_bytes == held);
  FAILS(vkbuf_pending_wait_into(read, text, 4), VKBUF_ERROR_OPERATION, "4");
  REFUSED(vkbuf_pending_wait_into(done, text, 3), "not a read");
  NULL_IS_REFUSED(vkbuf_pending_wait_into(read, NULL, 3), "data");
  NULL_IS_REFUSED(vkbuf_pending_wait_into(NULL, text, 3), "pending");
  NULL_IS_REFUSED(vkbuf_pending_is_ready(NULL, &ready), "pending");
  NULL_IS_REFUSED(vkbuf_pending_is_ready(read, NULL), "ready");
  OK(vkbuf_pending_wait_into(read, text + 1, 3));
  REQUIRE(!strcmp(text, "-bcd-"));
  vkbuf_pending_release(read);
  vkbuf_pending_release(done);
}

static void a_slice_moves_the_offset_and_the_address_together(Fixture f) {
  const VkbufRawBuffer whole = {sizeof whole, place_of(f.buffer).handle, 256, 16, 4096};
  VkbufRawBuffer part = {.struct_size = sizeof part};
  OK(vkbuf_raw_buffer_slice(&whole, 3, 10, &part));
  REQUIRE(part.handle == whole.handle && part.offset == 259 && part.size == 10 &&
          part.device_address == 4099);
  part.device_address = 0;
  OK(vkbuf_raw_buffer_slice(&part, 10, VK_WHOLE_SIZE, &part));
  FAILS(vkbuf_raw_buffer_slice(&whole, 8, 9, &part), VKBUF_ERROR_VALIDATION, "8..17");
  FAILS(vkbuf_raw_buffer_slice(&whole, 17, VK_WHOLE_SIZE, &part), VKBUF_ERROR_VALIDATION, "17..17");
  FAILS(vkbuf_raw_buffer_slice(&whole, UINT64_MAX, 2, &part), VKBUF_ERROR_VALIDATION, "16 bytes");
  NULL_IS_REFUSED(vkbuf_raw_buffer_slice(NULL, 0, 4, &part), "raw");
  NULL_IS_REFUSED(vkbuf_raw_buffer_slice(&whole, 0, 4, NULL), "slice");
  REQUIRE(part.offset == 269 && part.size == 0 && part.device_address == 0);
}

static void the_bytes_of_a_read_outlast_the_device(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkbufPending *read;
  const void *data[2];
  size_t size;
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 12, "abcd", 4));
  OK(vkbuf_queue_read_buffer(f.queue, f.buffer, 13, VK_WHOLE_SIZE, &read));
  OK(vkbuf_pending_get_bytes(read, &data[0], &size));
  OK(vkbuf_pending_get_bytes(read, &data[1], &size));
  OK(vkbuf_device_destroy(f.device));
  tear_down(f);
  REQUIRE(data[0] == data[1] && (uintptr_t)data[0] % 16 == 0);
  REQUIRE(size == 3 && memcmp(data[0], "bcd", 3) == 0);
  vkbuf_pending_release(read);
}

static void reads_among_commands_share_one_submit(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkbufCommandEncoder *encoder = new_encoder(f);
  VkbufPending *before;
  VkbufPending *after;
  const void *data;
  size_t size;
  OK(vkbuf_command_encoder_read_buffer(encoder, f.buffer, 13, 2, &before));
  OK(vkbuf_command_encoder_write_buffer(encoder, f.buffer, 12, "abcd", 4));
  OK(vkbuf_command_encoder_read_buffer(encoder, f.buffer, 13, VK_WHOLE_SIZE, &after));
  REQUIRE(vkbuf_pending_wait(after, 0) == VKBUF_TIMEOUT);
  FAILS(vkbuf_pending_wait(after, UINT64_MAX), VKBUF_ERROR_OPERATION, "submit");
  submit(f, encoder);
  OK(vkbuf_pending_get_bytes(before, &data, &size));
  REQUIRE(size == 2 && memcmp(data, "\0\0", 2) == 0);
  OK(vkbuf_pending_get_bytes(after, &data, &size));
  REQUIRE(size == 3 && memcmp(data, "bcd", 3) == 0 && counter(f, "submits") == 1);
  vkbuf_pending_release(before);
  vkbuf_pending_release(after);

  encoder = new_encoder(f);
  OK(vkbuf_command_encoder_read_buffer(encoder, f.buffer, 0, 4, &after));
  vkbuf_command_encoder_release(encoder);
  FAILS(vkbuf_pending_wait(after, UINT64_MAX), VKBUF_ERROR_ABORT, "subject");
  vkbuf_pending_release(after);
  tear_down(f);
}

static void a_view_holds_off_unmap_and_destroy(void) {
  const Fixture f = set_up(NULL, READABLE);
  VkbufPending *map;
  VkbufView *view;
  const void *data;
  VkbufLostReason reason;
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 8, "abcd", 4));
  OK(vkbuf_buffer_map_async(f.buffer, VKBUF_MAP_MODE_READ, 8, 4, &map));
  OK(vkbuf_pending_wait(map, UINT64_MAX));
  REQUIRE(info_of(f.buffer).map_state == VKBUF_MAP_STATE_MAPPED);
  FAILS(vkbuf_buffer_get_mapped_range(f.buffer, 0, 4, &data, &view), VKBUF_ERROR_OPERATION, "0..4");
  OK(vkbuf_buffer_get_mapped_range(f.buffer, 8, VK_WHOLE_SIZE, &data, &view));
  size_t size;
  NULL_IS_REFUSED(vkbuf_view_get_size(NULL, &size), "view");
  OK(vkbuf_view_get_size(view, &size));
  REQUIRE(size == 4);

  OK(vkbuf_view_retain(view));
  vkbuf_view_release(view);
  FAILS(vkbuf_buffer_unmap(f.buffer), VKBUF_ERROR_OPERATION, "subject");
  FAILS(vkbuf_device_destroy(f.device), VKBUF_ERROR_OPERATION, "subject");
  OK(vkbuf_device_get_lost_reason(f.device, &reason));
  REQUIRE(reason == VKBUF_LOST_REASON_NONE);
  wait_for_all_work(f);
  REQUIRE(memcmp(data, "abcd", 4) == 0);
  vkbuf_view_release(view);

  OK(vkbuf_device_destroy(f.device));
  OK(vkbuf_device_get_lost_reason(f.device, &reason));
  REQUIRE(reason == VKBUF_LOST_REASON_DESTROYED);
  FAILS(vkbuf_queue_flush(f.queue, NULL), VKBUF_ERROR_DEVICE_LOST, "flush");
  vkbuf_pending_release(map);
  tear_down(f);
}

static void a_mapping_at_creation_keeps_what_is_written(void) {
  Fixture f = set_up(NULL, COPY_BOTH);
  VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor, .size = 15, .usage = COPY_BOTH, .mapped_at_creation = 1};
  vkbuf_buffer_release(f.buffer);
  FAILS(vkbuf_device_create_buffer(f.device, &descriptor, &f.buffer), VKBUF_ERROR_RANGE, "15");
  descriptor.size = 16;
  OK(vkbuf_device_create_buffer(f.device, &descriptor, &f.buffer));
  void *data;
  VkbufView *view;
  OK(vkbuf_buffer_get_mapped_range_mut(f.buffer, 8, 4, &data, &view));
  memset(data, 'a', 4);
  vkbuf_view_release(view);
  OK(vkbuf_buffer_unmap(f.buffer));
  REQUIRE(holds(f, "........aaaa...."));
  OK(vkbuf_buffer_destroy(f.buffer));
  FAILS(vkbuf_queue_write_bytes(f.queue, f.buffer, 0, "a", 1), VKBUF_ERROR_VALIDATION, "destroyed");
  tear_down(f);
}

static void encoders_and_command_buffers_are_used_once(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_command_encoder_write_buffer(encoder, f.buffer, 0, "abcd", 4));
  OK(vkbuf_command_encoder_retain(encoder));
  VkbufCommandBuffer *twice[2] = {finish(encoder)};
  FAILS(vkbuf_command_encoder_pop_debug_group(encoder), VKBUF_ERROR_VALIDATION, "is finished");
  FAILS(vkbuf_command_encoder_finish(encoder, &twice[1]), VKBUF_ERROR_VALIDATION, "is finished");
  vkbuf_command_encoder_release(encoder);

  OK(vkbuf_command_buffer_retain(twice[0]));
  twice[1] = twice[0];
  FAILS(vkbuf_queue_submit(f.queue, twice, 2, NULL), VKBUF_ERROR_VALIDATION,
        "buffer 1 was already");
  FAILS(vkbuf_queue_submit(f.queue, twice, 1, NULL), VKBUF_ERROR_VALIDATION,
        "buffer 0 was already");
  vkbuf_command_buffer_release(twice[0]);
  vkbuf_command_buffer_release(twice[1]);
  REQUIRE(holds(f, "................"));
  tear_down(f);
}

static void *fail_elsewhere(void *unused) {
  REQUIRE(*vkbuf_last_error() == 0);
  REFUSED(vkbuf_device_poll(NULL), "poll");
  return unused;
}

static void a_message_lasts_until_its_thread_fails_again(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkbufPending *read;
  FAILS(vkbuf_queue_read_buffer(f.queue, f.buffer, UINT64_MAX - 1, 8, &read),
        VKBUF_ERROR_VALIDATION, "subject");
  FAILS(vkbuf_queue_write_buffer(f.queue, f.buffer, 16, "abcd", 4), VKBUF_ERROR_VALIDATION, "");
  const char *message = vkbuf_last_error();
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, fail_elsewhere, NULL) == 0);
  REQUIRE(pthread_join(thread, NULL) == 0);
  OK(vkbuf_device_poll(f.device));
  tear_down(f);
  REQUIRE(message == vkbuf_last_error() && vkbuf_last_vk_result() == VK_SUCCESS);
  REQUIRE(
      !strcmp(message, "write_buffer: bytes 16..20 run past the end of \"subject\" (16 bytes)"));
}

static void a_label_is_copied_and_may_be_any_bytes(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  char label[] = "100%s \xff";
  VkbufBuffer *buffer;
  OK(vkbuf_device_create_buffer_init(f.device, label, VKBUF_BUFFER_USAGE_INDEX, "abc", 3, &buffer));
  label[0] = 0;
  const VkbufBufferInfo info = info_of(buffer);
  REQUIRE(!strcmp(info.label, "100%s \xef\xbf\xbd") && info.size == 3);
  REQUIRE(info.usage == VKBUF_BUFFER_USAGE_INDEX && info.map_state == VKBUF_MAP_STATE_UNMAPPED);
  vkbuf_buffer_release(buffer);
  tear_down(f);
}

static void the_options_set_the_limits(void) {
  VkbufDeviceOptions options = {.struct_size = sizeof options,
                                .max_buffer_size = 8192,
                                .staging_budget = 1024,
                                .direct_writes = VKBUF_SWITCH_OFF};
  const Fixture f = set_up(&options, COPY_BOTH);
  VkbufLimits limits = {.struct_size = sizeof limits};
  OK(vkbuf_device_get_limits(f.device, &limits));
  REQUIRE(limits.max_buffer_size == 8192 && limits.staging_budget == 1024);

  static const char data[4096];
  VkbufBuffer *large;
  OK(vkbuf_device_create_buffer_init(f.device, NULL, COPY_BOTH, data, sizeof data, &large));
  FAILS(vkbuf_queue_try_write_buffer(f.queue, large, 0, data, sizeof data), VKBUF_ERROR_OPERATION,
        "can never fit");
  // The last chunk of the buffer's contents is still staged.
  FAILS(vkbuf_queue_try_write_buffer(f.queue, large, 0, data, 1024), VKBUF_ERROR_WOULD_BLOCK,
        "try_write_buffer");
  vkbuf_buffer_release(large);
  tear_down(f);

  VkbufDevice *device;
  options.copy_threads = 65;
  FAILS(vkbuf_device_create(&options, &device), VKBUF_ERROR_UNSUPPORTED, "copy_threads is 65");
  options.copy_threads = 0;
  options.adapter = "abacus";
  FAILS(vkbuf_device_create(&options, &device), VKBUF_ERROR_UNSUPPORTED, "abacus");
}

static void strike_name(void *wanted, const VkbufAdapterInfo *info) {
  const char **name = wanted;
  if (*name && info->struct_size == sizeof *info && !strcmp(*name, info->name)) {
    *name = NULL;
  }
}

static void a_device_reports_on_itself(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkbufAdapterInfo info = {.struct_size = sizeof info};
  VkPhysicalDeviceProperties real;
  OK(vkbuf_device_get_info(f.device, &info));
  vkGetPhysicalDeviceProperties(raw_of(f.device).physical_device, &real);
  REQUIRE(!strcmp(info.name, real.deviceName) && info.vendor_id == real.vendorID);
  OK(vkbuf_list_adapters(strike_name, &info.name));
  REQUIRE(info.name == NULL);

  uint64_t bytes_read;
  REQUIRE(holds(f, "................"));
  OK(vkbuf_device_get_counter(f.device, "bytes_read", &bytes_read));
  REQUIRE(bytes_read == 16);

  VkbufMemoryReport report = {.struct_size = sizeof report};
  OK(vkbuf_device_trim(f.device));
  OK(vkbuf_device_get_memory_report(f.device, &report));
  REQUIRE(report.buffers == 1 && report.buffer_bytes == 16 && report.staging_bytes == 0);

  char version[32];
  REQUIRE(snprintf(version, sizeof version, "%d.%d.%d", VKBUF_VERSION_MAJOR, VKBUF_VERSION_MINOR,
                   VKBUF_VERSION_PATCH) > 0);
  REQUIRE(!strcmp(version, vkbuf_version()));
  tear_down(f);
}

static void retained_handles_survive_a_release(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  OK(vkbuf_device_retain(f.device));
  OK(vkbuf_queue_retain(f.queue));
  OK(vkbuf_buffer_retain(f.buffer));
  tear_down(f);
  submit(f, new_encoder(f));
  REQUIRE(holds(f, "................"));
  tear_down(f);
}

int main(void) {
  writes_and_commands_change_their_own_bytes();
  run(an_encoder_writes_bytes_at_any_alignment);
  run(a_read_is_collected_into_the_callers_memory);
  run(a_slice_moves_the_offset_and_the_address_together);
  the_bytes_of_a_read_outlast_the_device();
  reads_among_commands_share_one_submit();
  a_view_holds_off_unmap_and_destroy();
  a_mapping_at_creation_keeps_what_is_written();
  encoders_and_command_buffers_are_used_once();
  a_message_lasts_until_its_thread_fails_again();
  a_label_is_copied_and_may_be_any_bytes();
  the_options_set_the_limits();
  a_device_reports_on_itself();
  retained_handles_survive_a_release();
}
