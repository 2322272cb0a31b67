// struct_size: callers built with an earlier header, with a later one, or by mistake.

#include "support.h"

// The call is refused for each wrong size of `given`, a struct of that type.
#define NEEDS_ITS_SIZE(Type, call)                                                                 \
  do {                                                                                             \
    const size_t sizes[] = {0, sizeof(void *), 16, sizeof(Type) + 1, SIZE_MAX - 7};                \
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {                                    \
      Type given = {.struct_size = sizes[i]};                                                      \
      REFUSED(call, "set it to the struct's sizeof");                                              \
    }                                                                                              \
  } while (0)

static void a_wrong_size_is_refused(Fixture f) {
  const VkbufRawDevice raw = raw_of(f.device);
  VkbufDevice *device;
  VkbufBuffer *buffer;
  NEEDS_ITS_SIZE(VkbufDeviceOptions, vkbuf_device_create(&given, &device));
  NEEDS_ITS_SIZE(VkbufDeviceOptions, vkbuf_device_from_raw(&raw, NULL, &given, &device));
  NEEDS_ITS_SIZE(VkbufEngineCallbacks, vkbuf_device_from_raw(&raw, &given, NULL, &device));
  NEEDS_ITS_SIZE(VkbufRawDevice, vkbuf_device_from_raw(&given, NULL, NULL, &device));
  NEEDS_ITS_SIZE(VkbufRawDevice, vkbuf_device_get_raw(f.device, &given));
  NEEDS_ITS_SIZE(VkbufAdapterInfo, vkbuf_device_get_info(f.device, &given));
  NEEDS_ITS_SIZE(VkbufLimits, vkbuf_device_get_limits(f.device, &given));
  NEEDS_ITS_SIZE(VkbufMemoryReport, vkbuf_device_get_memory_report(f.device, &given));
  NEEDS_ITS_SIZE(VkbufBufferDescriptor, vkbuf_device_create_buffer(f.device, &given, &buffer));
  NEEDS_ITS_SIZE(VkbufBufferInfo, vkbuf_buffer_get_info(f.buffer, &given));
  NEEDS_ITS_SIZE(VkbufRawBuffer, vkbuf_buffer_get_raw(f.buffer, &given));
  NEEDS_ITS_SIZE(VkbufSubmitOptions, vkbuf_queue_submit_with(f.queue, NULL, 0, &given, NULL));

  const VkbufBufferDescriptor descriptor = {.struct_size = sizeof descriptor, .usage = COPY_BOTH};
  VkbufSharedBuffer *shared;
  VkbufUploader *uploader;
  VkbufArena *arena;
  void *data;
  NEEDS_ITS_SIZE(VkbufShareOptions, vkbuf_buffer_share_with(f.buffer, &given, &shared));
  NEEDS_ITS_SIZE(VkbufImportOptions,
                 vkbuf_device_import_buffer(f.device, &descriptor, &given, &buffer));
  NEEDS_ITS_SIZE(VkbufUploaderOptions, vkbuf_device_create_uploader(f.device, &given, &uploader));
  NEEDS_ITS_SIZE(VkbufArenaOptions, vkbuf_device_create_arena(f.device, &given, &arena));
  OK(vkbuf_device_create_arena(f.device, NULL, &arena));
  NEEDS_ITS_SIZE(VkbufRawBuffer, vkbuf_arena_push(arena, "abcd", 4, &given));
  NEEDS_ITS_SIZE(VkbufRawBuffer, vkbuf_arena_alloc(arena, 4, 4, &data, &given));
  vkbuf_arena_release(arena);
}

// A struct as a program built for the first release has it: `size` bytes, and then a sanitizer's
// trap.
static void *first_version(const void *current, size_t size) {
  size_t *older = calloc(1, size);
  REQUIRE(older != NULL);
  if (current) {
    memcpy(older, current, size);
  }
  *older = size;
  return older;
}

static void the_first_versions_of_structs_that_have_grown_still_work(Fixture lender) {
  const VkbufBufferDescriptor current = {.size = 16, .usage = COPY_BOTH};
  VkbufRawDevice *raw = first_version(NULL, 72);
  VkbufEngineCallbacks *callbacks = first_version(NULL, 40);
  VkbufDeviceOptions *options = first_version(NULL, 56);
  VkbufBufferDescriptor *descriptor = first_version(&current, 40);
  VkbufBufferInfo *info = first_version(NULL, 32);
  VkbufLimits *limits = first_version(NULL, 32);
  VkbufMemoryReport *report = first_version(NULL, 72);
  VkbufDevice *device;
  VkbufBuffer *buffer;
  options->max_buffer_size = 4096;
  OK(vkbuf_device_get_raw(lender.device, raw));
  OK(vkbuf_device_from_raw(raw, callbacks, options, &device));
  OK(vkbuf_device_create_buffer(device, descriptor, &buffer));
  OK(vkbuf_buffer_get_info(buffer, info));
  OK(vkbuf_device_get_limits(device, limits));
  OK(vkbuf_device_get_memory_report(device, report));
  REQUIRE(info->size == 16 && limits->max_buffer_size == 4096 && report->buffer_bytes == 16);
  vkbuf_buffer_release(buffer);
  vkbuf_device_release(device);
  free(raw), free(callbacks), free(options), free(descriptor), free(info), free(limits),
      free(report);
}

static void a_reserved_field_must_be_zero(Fixture f) {
  const VkbufDeviceOptions options = {.struct_size = sizeof options, .reserved = 1};
  VkbufRawDevice raw = raw_of(f.device);
  VkbufDevice *device;
  raw.reserved = 1;
  FAILS(vkbuf_device_create(&options, &device), VKBUF_ERROR_UNSUPPORTED, "does not have");
  FAILS(vkbuf_device_from_raw(&raw, NULL, NULL, &device), VKBUF_ERROR_UNSUPPORTED, "does not have");
}

static void a_later_field_is_accepted_only_while_it_is_zero(Fixture f) {
  struct {
    VkbufBufferDescriptor known;
    uint64_t later;
  } newer = {.known = {.struct_size = sizeof newer, .size = 4, .usage = COPY_BOTH}};
  VkbufBuffer *buffer;
  OK(vkbuf_device_create_buffer(f.device, &newer.known, &buffer));
  vkbuf_buffer_release(buffer);
  newer.later = 1;
  FAILS(vkbuf_device_create_buffer(f.device, &newer.known, &buffer), VKBUF_ERROR_UNSUPPORTED,
        "does not have");
}

static void a_later_field_is_filled_with_zero(Fixture f) {
  struct {
    VkbufBufferInfo known;
    uint64_t later;
  } newer = {.known = {.struct_size = sizeof newer}, .later = 7};
  OK(vkbuf_buffer_get_info(f.buffer, &newer.known));
  REQUIRE(newer.known.struct_size == sizeof newer && newer.known.size == 16 && newer.later == 0);
}

static void fill_both_ends(void *buffer, VkCommandBuffer commands) {
  VkbufRawBuffer raw = {.struct_size = sizeof raw};
  OK(vkbuf_buffer_get_raw(buffer, &raw));
  vkCmdFillBuffer(commands, raw.handle, raw.offset, 4, 0x61616161);
  vkCmdFillBuffer(commands, raw.handle, raw.offset + 12, 4, 0x62626262);
}

static void an_array_has_the_callers_stride(Fixture f) {
  struct {
    VkbufBufferUse known;
    uint64_t later;
  } uses[2] = {0};
  for (size_t i = 0; i < 2; i++) {
    uses[i].known = (VkbufBufferUse){.struct_size = sizeof *uses,
                                     .buffer = f.buffer,
                                     .offset = 12 * i,
                                     .size = 4,
                                     .stages = VK_PIPELINE_STAGE_2_TRANSFER_BIT,
                                     .access = VK_ACCESS_2_TRANSFER_WRITE_BIT,
                                     .flags = i * VKBUF_BUFFER_USE_OVERWRITES};
  }
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_command_encoder_record_raw(encoder, &uses->known, 2, fill_both_ends, f.buffer));
  submit(f, encoder);
  REQUIRE(holds(f, "aaaa........bbbb"));

  uses[1].known.struct_size = sizeof(VkbufBufferUse);
  encoder = new_encoder(f);
  REFUSED(vkbuf_command_encoder_record_raw(encoder, &uses->known, 2, fill_both_ends, f.buffer),
          "differ in struct_size");
  vkbuf_command_encoder_release(encoder);
}

int main(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  the_first_versions_of_structs_that_have_grown_still_work(f);
  a_reserved_field_must_be_zero(f);
  a_wrong_size_is_refused(f);
  a_later_field_is_accepted_only_while_it_is_zero(f);
  a_later_field_is_filled_with_zero(f);
  an_array_has_the_callers_stride(f);
  tear_down(f);
}
