// Null pointers, unknown enum values and impossible lengths.

#include "support.h"

// The call, on a new encoder called `encoder`, is refused, and so is the finish after it.
#define SPOILS(fixture, call, words)                                                               \
  do {                                                                                             \
    VkbufCommandEncoder *encoder = new_encoder(fixture);                                           \
    VkbufCommandBuffer *commands;                                                                  \
    REFUSED(call, words);                                                                          \
    REFUSED(vkbuf_command_encoder_finish(encoder, &commands), words);                              \
    vkbuf_command_encoder_release(encoder);                                                        \
  } while (0)

static void never_called(void *user_data) {
  (void)user_data;
  require(0, "a refused call ran this", __FILE__, __LINE__);
}

static void never_told(void *user_data, const char *message) {
  (void)message;
  never_called(user_data);
}

static void never_records(void *user_data, VkCommandBuffer commands) {
  (void)commands;
  never_called(user_data);
}

static void never_ready(void *user_data, VkbufPending *pending, VkbufStatus status,
                        const char *message) {
  (void)pending, (void)status;
  never_told(user_data, message);
}

static void a_device_refuses_nulls(Fixture f) {
  const VkbufBufferDescriptor descriptor = {.struct_size = sizeof descriptor, .usage = COPY_BOTH};
  VkbufAdapterInfo info = {.struct_size = sizeof info};
  VkbufLimits limits = {.struct_size = sizeof limits};
  VkbufMemoryReport report = {.struct_size = sizeof report};
  VkbufRawDevice raw = raw_of(f.device);
  VkbufLostReason reason;
  uint64_t value;
  VkbufDevice *device;
  VkbufQueue *queue;
  VkbufBuffer *buffer;
  VkbufCommandEncoder *encoder;

  NO_PLACE(vkbuf_device_create(NULL, NULL));
  NO_PLACE(vkbuf_device_from_raw(&raw, NULL, NULL, NULL));
  NO_PLACE(vkbuf_device_get_queue(f.device, NULL));
  NO_PLACE(vkbuf_device_create_buffer(f.device, &descriptor, NULL));
  NO_PLACE(vkbuf_device_create_buffer_init(f.device, NULL, COPY_BOTH, "abcd", 4, NULL));
  NO_PLACE(vkbuf_device_create_command_encoder(f.device, NULL, NULL));

  NULL_IS_REFUSED(vkbuf_device_poll(NULL), "poll: device");
  NULL_IS_REFUSED(vkbuf_device_trim(NULL), "trim: device");
  NULL_IS_REFUSED(vkbuf_device_destroy(NULL), "destroy: device");
  NULL_IS_REFUSED(vkbuf_device_get_info(NULL, &info), "device");
  NULL_IS_REFUSED(vkbuf_device_get_limits(NULL, &limits), "device");
  NULL_IS_REFUSED(vkbuf_device_get_memory_report(NULL, &report), "device");
  NULL_IS_REFUSED(vkbuf_device_get_counter(NULL, "submits", &value), "device");
  NULL_IS_REFUSED(vkbuf_device_get_lost_reason(NULL, &reason), "device");
  NULL_IS_REFUSED(vkbuf_device_get_raw(NULL, &raw), "device");
  NULL_IS_REFUSED(vkbuf_device_get_queue(NULL, &queue), "device");
  NULL_IS_REFUSED(vkbuf_device_take_validation_messages(NULL, never_told, NULL), "device");
  NULL_IS_REFUSED(vkbuf_device_with_queue_lock(NULL, never_called, NULL), "device");
  NULL_IS_REFUSED(vkbuf_device_create_buffer(NULL, &descriptor, &buffer), "device");
  NULL_IS_REFUSED(vkbuf_device_create_buffer_init(NULL, NULL, COPY_BOTH, "", 0, &buffer), "device");
  NULL_IS_REFUSED(vkbuf_device_create_command_encoder(NULL, NULL, &encoder), "device");

  NULL_IS_REFUSED(vkbuf_list_adapters(NULL, NULL), "callback");
  NULL_IS_REFUSED(vkbuf_device_from_raw(NULL, NULL, NULL, &device), "raw");
  NULL_IS_REFUSED(vkbuf_device_get_info(f.device, NULL), "info");
  NULL_IS_REFUSED(vkbuf_device_get_limits(f.device, NULL), "limits");
  NULL_IS_REFUSED(vkbuf_device_get_memory_report(f.device, NULL), "report");
  NULL_IS_REFUSED(vkbuf_device_get_counter(f.device, NULL, &value), "name");
  NULL_IS_REFUSED(vkbuf_device_get_counter(f.device, "submits", NULL), "value");
  NULL_IS_REFUSED(vkbuf_device_get_lost_reason(f.device, NULL), "reason");
  NULL_IS_REFUSED(vkbuf_device_get_raw(f.device, NULL), "raw");
  NULL_IS_REFUSED(vkbuf_device_take_validation_messages(f.device, NULL, NULL), "callback");
  NULL_IS_REFUSED(vkbuf_device_with_queue_lock(f.device, NULL, NULL), "callback");
  NULL_IS_REFUSED(vkbuf_device_create_buffer(f.device, NULL, &buffer), "descriptor");
  NULL_IS_REFUSED(vkbuf_device_create_buffer_init(f.device, "", 4, NULL, 4, &buffer), "data");
}

static void a_buffer_refuses_nulls(Fixture f) {
  VkbufBufferInfo info = {.struct_size = sizeof info};
  VkbufRawBuffer raw = {.struct_size = sizeof raw};
  const void *data;
  void *changeable;
  VkbufView *view;
  VkbufPending *pending;
  VkbufSharedBuffer *shared;

  NO_PLACE(vkbuf_buffer_map_async(f.buffer, VKBUF_MAP_MODE_READ, 0, 4, NULL));
  NO_PLACE(vkbuf_buffer_get_mapped_range(f.buffer, 0, 4, &data, NULL));
  NO_PLACE(vkbuf_buffer_get_mapped_range_mut(f.buffer, 0, 4, &changeable, NULL));
  NO_PLACE(vkbuf_buffer_share(f.buffer, NULL));

  NULL_IS_REFUSED(vkbuf_buffer_get_info(NULL, &info), "buffer");
  NULL_IS_REFUSED(vkbuf_buffer_get_raw(NULL, &raw), "buffer");
  NULL_IS_REFUSED(vkbuf_buffer_destroy(NULL), "buffer");
  NULL_IS_REFUSED(vkbuf_buffer_unmap(NULL), "buffer");
  NULL_IS_REFUSED(vkbuf_buffer_share(NULL, &shared), "buffer");
  NULL_IS_REFUSED(vkbuf_buffer_map_async(NULL, VKBUF_MAP_MODE_READ, 0, 4, &pending), "buffer");
  NULL_IS_REFUSED(vkbuf_buffer_get_mapped_range(NULL, 0, 4, &data, &view), "buffer");
  NULL_IS_REFUSED(vkbuf_buffer_get_mapped_range_mut(NULL, 0, 4, &changeable, &view), "buffer");

  NULL_IS_REFUSED(vkbuf_buffer_get_info(f.buffer, NULL), "info");
  NULL_IS_REFUSED(vkbuf_buffer_get_raw(f.buffer, NULL), "raw");
  NULL_IS_REFUSED(vkbuf_buffer_get_mapped_range(f.buffer, 0, 4, NULL, &view), "data");
  NULL_IS_REFUSED(vkbuf_buffer_get_mapped_range_mut(f.buffer, 0, 4, NULL, &view), "data");

  OK(vkbuf_buffer_share(f.buffer, &shared));
  NULL_IS_REFUSED(vkbuf_shared_buffer_get_raw(NULL, &raw), "shared");
  NULL_IS_REFUSED(vkbuf_shared_buffer_get_raw(shared, NULL), "raw");
  wait_for_all_work(f);
  vkbuf_shared_buffer_release(shared);
}

static void transfers_refuse_nulls_and_impossible_lengths(Fixture f) {
  VkbufStatus (*const writes[])(VkbufQueue *, VkbufBuffer *, VkDeviceSize, const void *, size_t) = {
      vkbuf_queue_write_buffer, vkbuf_queue_try_write_buffer, vkbuf_queue_write_bytes};
  for (size_t i = 0; i < 3; i++) {
    NULL_IS_REFUSED(writes[i](NULL, f.buffer, 0, "abcd", 4), "queue");
    NULL_IS_REFUSED(writes[i](f.queue, NULL, 0, "abcd", 4), "buffer");
    NULL_IS_REFUSED(writes[i](f.queue, f.buffer, 0, NULL, 4), "data");
    REFUSED(writes[i](f.queue, f.buffer, 0, "abcd", SIZE_MAX), "cannot have a length");
    OK(writes[i](f.queue, f.buffer, 0, NULL, 0));
  }

  char bytes[4];
  VkbufPending *pending;
  NO_PLACE(vkbuf_queue_read_buffer(f.queue, f.buffer, 0, 4, NULL));
  NULL_IS_REFUSED(vkbuf_queue_read_buffer(NULL, f.buffer, 0, 4, &pending), "queue");
  NULL_IS_REFUSED(vkbuf_queue_read_buffer(f.queue, NULL, 0, 4, &pending), "buffer");
  NULL_IS_REFUSED(vkbuf_queue_read_buffer_into(NULL, f.buffer, 0, bytes, 4), "queue");
  NULL_IS_REFUSED(vkbuf_queue_read_buffer_into(f.queue, NULL, 0, bytes, 4), "buffer");
  NULL_IS_REFUSED(vkbuf_queue_read_buffer_into(f.queue, f.buffer, 0, NULL, 4), "data");
  REFUSED(vkbuf_queue_read_buffer_into(f.queue, f.buffer, 0, bytes, SIZE_MAX), "length");
  OK(vkbuf_queue_read_buffer_into(f.queue, f.buffer, 0, NULL, 0));
}

static void a_submit_with_a_null_uses_nothing_up(Fixture f) {
  VkbufCommandBuffer *commands[2] = {finish(new_encoder(f)), NULL};
  const VkbufSemaphoreValue nothing = {0};
  const VkbufSubmitOptions plain = {.struct_size = sizeof plain};
  VkbufSubmitOptions waits = plain;
  VkbufSubmitOptions signals = plain;
  waits.wait_count = signals.signal_count = 1;

  NULL_IS_REFUSED(vkbuf_queue_flush(NULL, NULL), "queue");
  NULL_IS_REFUSED(vkbuf_queue_wait_for(NULL, VK_NULL_HANDLE, 1, NULL), "queue");
  NULL_IS_REFUSED(vkbuf_queue_wait_for(f.queue, VK_NULL_HANDLE, 1, NULL), "semaphore");
  NULL_IS_REFUSED(vkbuf_queue_submit(NULL, commands, 1, NULL), "queue");
  NULL_IS_REFUSED(vkbuf_queue_submit(f.queue, NULL, 1, NULL), "command_buffers");
  NULL_IS_REFUSED(vkbuf_queue_submit(f.queue, commands, 2, NULL), "a command buffer");
  REFUSED(vkbuf_queue_submit(f.queue, commands, SIZE_MAX, NULL), "length");
  NULL_IS_REFUSED(vkbuf_queue_submit_with(NULL, commands, 1, &plain, NULL), "queue");
  NULL_IS_REFUSED(vkbuf_queue_submit_with(f.queue, commands, 1, NULL, NULL), "options");
  NULL_IS_REFUSED(vkbuf_queue_submit_with(f.queue, commands, 1, &waits, NULL), "waits");
  NULL_IS_REFUSED(vkbuf_queue_submit_with(f.queue, commands, 1, &signals, NULL), "signals");
  waits.waits = signals.signals = &nothing;
  NULL_IS_REFUSED(vkbuf_queue_submit_with(f.queue, commands, 1, &waits, NULL), "semaphore");
  NULL_IS_REFUSED(vkbuf_queue_submit_with(f.queue, commands, 1, &signals, NULL), "semaphore");

  OK(vkbuf_queue_submit(f.queue, NULL, 0, NULL));
  OK(vkbuf_queue_submit(f.queue, commands, 1, NULL));
  vkbuf_command_buffer_release(commands[0]);
}

static void a_bad_argument_spoils_an_encoder(Fixture f) {
  VkbufBuffer *b = f.buffer;
  VkbufCommandBuffer *none;
  VkbufPending *read;
  NULL_IS_REFUSED(vkbuf_command_encoder_clear_buffer(NULL, b, 0, 4), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_fill_buffer(NULL, b, 0, 4, 1), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_copy_buffer_to_buffer(NULL, b, 0, b, 4, 4), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_copy_bytes(NULL, b, 0, b, 4, 4), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_write_buffer(NULL, b, 0, "abcd", 4), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_push_debug_group(NULL, ""), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_pop_debug_group(NULL), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_insert_debug_marker(NULL, ""), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_record_raw(NULL, NULL, 0, never_records, NULL), "encoder");
  NULL_IS_REFUSED(vkbuf_command_encoder_finish(NULL, &none), "encoder");
  NO_PLACE(vkbuf_command_encoder_finish(NULL, NULL));

  SPOILS(f, vkbuf_command_encoder_clear_buffer(encoder, NULL, 0, 4),
         "clear_buffer: buffer is null");
  SPOILS(f, vkbuf_command_encoder_fill_buffer(encoder, NULL, 0, 4, 1), "buffer is null");
  SPOILS(f, vkbuf_command_encoder_copy_buffer_to_buffer(encoder, NULL, 0, b, 0, 4), "source");
  SPOILS(f, vkbuf_command_encoder_copy_buffer_to_buffer(encoder, b, 0, NULL, 0, 4), "destination");
  SPOILS(f, vkbuf_command_encoder_copy_bytes(encoder, NULL, 0, b, 0, 4), "source");
  SPOILS(f, vkbuf_command_encoder_copy_bytes(encoder, b, 0, NULL, 0, 4), "destination");
  SPOILS(f, vkbuf_command_encoder_write_buffer(encoder, NULL, 0, "abcd", 4), "buffer is null");
  SPOILS(f, vkbuf_command_encoder_write_buffer(encoder, b, 0, NULL, 4), "data is null");
  SPOILS(f, vkbuf_command_encoder_read_buffer(encoder, NULL, 0, 4, &read), "buffer is null");
  SPOILS(f, vkbuf_command_encoder_read_buffer(encoder, b, 0, 4, NULL), "the new handle is null");
  SPOILS(f, vkbuf_command_encoder_record_raw(encoder, NULL, 0, NULL, NULL), "callback is null");
  SPOILS(f, vkbuf_command_encoder_record_raw(encoder, NULL, 1, never_records, NULL),
         "uses is null");

  VkbufBufferUse uses[2] = {{.struct_size = sizeof *uses}};
  SPOILS(f, vkbuf_command_encoder_record_raw(encoder, uses, 1, never_records, NULL), "of a use");
  SPOILS(f, vkbuf_command_encoder_record_raw(encoder, uses, 2, never_records, NULL), "struct_size");
  uses[0].buffer = b;
  uses[0].flags = 2;
  SPOILS(f, vkbuf_command_encoder_record_raw(encoder, uses, 1, never_records, NULL),
         "unknown bits");
}

static void a_pending_result_refuses_nulls_and_what_it_does_not_have(Fixture f) {
  VkbufPending *read;
  VkbufPending *flush;
  const void *data;
  size_t size;
  VkSemaphore semaphore;
  uint64_t value;
  OK(vkbuf_queue_read_buffer(f.queue, f.buffer, 0, 4, &read));
  OK(vkbuf_queue_flush(f.queue, &flush));

  NULL_IS_REFUSED(vkbuf_pending_wait(NULL, 0), "pending");
  NULL_IS_REFUSED(vkbuf_pending_on_ready(NULL, never_ready, NULL), "pending");
  NULL_IS_REFUSED(vkbuf_pending_on_ready(read, NULL, NULL), "callback");
  NULL_IS_REFUSED(vkbuf_pending_get_bytes(NULL, &data, &size), "pending");
  NULL_IS_REFUSED(vkbuf_pending_get_bytes(read, NULL, &size), "data");
  NULL_IS_REFUSED(vkbuf_pending_get_bytes(read, &data, NULL), "size");
  NULL_IS_REFUSED(vkbuf_pending_get_semaphore(NULL, &semaphore, &value), "pending");
  NULL_IS_REFUSED(vkbuf_pending_get_semaphore(flush, NULL, &value), "semaphore");
  NULL_IS_REFUSED(vkbuf_pending_get_semaphore(flush, &semaphore, NULL), "value");
  REFUSED(vkbuf_pending_get_bytes(flush, &data, &size), "not a read");
  REFUSED(vkbuf_pending_get_semaphore(read, &semaphore, &value), "not a submit");
  vkbuf_pending_release(read);
  vkbuf_pending_release(flush);
}

static void null_may_be_released_but_not_retained(void) {
#define BOTH(retain, release) (NULL_IS_REFUSED(retain(NULL), "the handle"), release(NULL))
  BOTH(vkbuf_device_retain, vkbuf_device_release);
  BOTH(vkbuf_queue_retain, vkbuf_queue_release);
  BOTH(vkbuf_buffer_retain, vkbuf_buffer_release);
  BOTH(vkbuf_view_retain, vkbuf_view_release);
  BOTH(vkbuf_command_encoder_retain, vkbuf_command_encoder_release);
  BOTH(vkbuf_command_buffer_retain, vkbuf_command_buffer_release);
  BOTH(vkbuf_pending_retain, vkbuf_pending_release);
  BOTH(vkbuf_shared_buffer_retain, vkbuf_shared_buffer_release);
}

static void unknown_values_are_refused_and_give_a_null_handle(Fixture f) {
  const VkbufMapMode modes[] = {0, 3, 4, UINT32_MAX};
  for (size_t i = 0; i < 4; i++) {
    VkbufPending *pending = (VkbufPending *)&f;
    REFUSED(vkbuf_buffer_map_async(f.buffer, modes[i], 0, 4, &pending), "is no VkbufMapMode");
    REQUIRE(pending == NULL);
  }

  VkbufDeviceOptions options = {.struct_size = sizeof options};
  VkbufSwitch *switches[] = {
      &options.vulkan_validation, &options.direct_writes,     &options.slabs,
      &options.deterministic,     &options.completion_thread, &options.transfer_queue};
  VkbufDevice *device = f.device;
  for (size_t i = 0; i < 6; i++) {
    *switches[i] = 3;
    REFUSED(vkbuf_device_create(&options, &device), "is 3, which is no VkbufSwitch");
    REQUIRE(device == NULL);
    *switches[i] = VKBUF_SWITCH_DEFAULT;
  }

  VkbufRawDevice raw = raw_of(f.device);
  raw.features |= 0x100;
  REFUSED(vkbuf_device_from_raw(&raw, NULL, NULL, &device), "unknown bits");

  uint64_t value;
  REFUSED(vkbuf_device_get_counter(f.device, "sumbits", &value), "submits, stalls");

  // Unknown usage breaks one of WebGPU's rules.
  VkbufBuffer *buffer = f.buffer;
  FAILS(vkbuf_device_create_buffer_init(f.device, NULL, 0x400, NULL, 0, &buffer),
        VKBUF_ERROR_VALIDATION, "usage");
  REQUIRE(buffer == NULL);
}

int main(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  a_device_refuses_nulls(f);
  a_buffer_refuses_nulls(f);
  transfers_refuse_nulls_and_impossible_lengths(f);
  a_submit_with_a_null_uses_nothing_up(f);
  a_bad_argument_spoils_an_encoder(f);
  a_pending_result_refuses_nulls_and_what_it_does_not_have(f);
  null_may_be_released_but_not_retained();
  unknown_values_are_refused_and_give_a_null_handle(f);
  REQUIRE(holds(f, "................"));
  tear_down(f);
}
