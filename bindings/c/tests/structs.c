// struct_size: callers built with another version of the header, or that never set it.

#include "support.h"

// The call is refused for each wrong size of `given`, a struct of that type.
#define NEEDS_ITS_SIZE(Type, call)                                                                 \
  do {                                                                                             \
    const size_t sizes[] = {0, sizeof(Type) - 8, sizeof(Type) + 1, sizeof(Type) + 8, SIZE_MAX};    \
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {                                    \
      Type given = {.struct_size = sizes[i]};                                                      \
      REFUSED(call, "sizeof, and rebuild");                                                        \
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
  VkbufRawBuffer place = place_of(f.buffer);
  NEEDS_ITS_SIZE(VkbufRawBuffer, vkbuf_raw_buffer_slice(&given, 0, 0, &place));
  NEEDS_ITS_SIZE(VkbufRawBuffer, vkbuf_raw_buffer_slice(&place, 0, 0, &given));
  NEEDS_ITS_SIZE(VkbufSubmitOptions, vkbuf_queue_submit_with(f.queue, NULL, 0, &given, NULL));
  NEEDS_ITS_SIZE(VkbufStep, vkbuf_queue_submit_frame(f.queue, &given, 1, VK_NULL_HANDLE, NULL));

  const VkbufBufferDescriptor descriptor = {.struct_size = sizeof descriptor, .usage = COPY_BOTH};
  VkbufSharedBuffer *shared;
  VkbufUploader *uploader;
  VkbufArena *arena;
  VkbufPool *pool;
  void *data;
  NEEDS_ITS_SIZE(VkbufShareOptions, vkbuf_buffer_share_with(f.buffer, &given, &shared));
  NEEDS_ITS_SIZE(VkbufImportOptions,
                 vkbuf_device_import_buffer(f.device, &descriptor, &given, &buffer));
  NEEDS_ITS_SIZE(VkbufUploaderOptions, vkbuf_device_create_uploader(f.device, &given, &uploader));
  NEEDS_ITS_SIZE(VkbufPoolOptions, vkbuf_device_create_pool(f.device, &given, &pool));
  NEEDS_ITS_SIZE(VkbufArenaOptions, vkbuf_device_create_arena(f.device, &given, &arena));
  OK(vkbuf_device_create_arena(f.device, NULL, &arena));
  NEEDS_ITS_SIZE(VkbufRawBuffer, vkbuf_arena_push(arena, "abcd", 4, &given));
  NEEDS_ITS_SIZE(VkbufRawBuffer, vkbuf_arena_alloc(arena, 4, 4, &data, &given));
  vkbuf_arena_release(arena);
}

// The sanitizer traps any access past the size that the struct gives.
static void a_shorter_struct_is_neither_read_nor_written(Fixture f) {
  size_t *shorter = calloc(2, sizeof *shorter);
  VkbufBuffer *buffer;
  REQUIRE(shorter != NULL);
  shorter[0] = 2 * sizeof *shorter;
  REFUSED(vkbuf_device_create_buffer(f.device, (void *)shorter, &buffer), "rebuild");
  REFUSED(vkbuf_buffer_get_info(f.buffer, (void *)shorter), "rebuild");
  REQUIRE(shorter[0] == 2 * sizeof *shorter && shorter[1] == 0);
  free(shorter);
}

static void fill_both_ends(void *buffer, VkCommandBuffer commands) {
  VkbufRawBuffer raw = {.struct_size = sizeof raw};
  OK(vkbuf_buffer_get_raw(buffer, &raw));
  vkCmdFillBuffer(commands, raw.handle, raw.offset, 4, 0x61616161);
  vkCmdFillBuffer(commands, raw.handle, raw.offset + 12, 4, 0x62626262);
}

static void each_element_of_an_array_needs_its_size(Fixture f) {
  VkbufBufferUse uses[2];
  for (size_t i = 0; i < 2; i++) {
    uses[i] = (VkbufBufferUse){.struct_size = sizeof *uses,
                               .buffer = f.buffer,
                               .offset = 12 * i,
                               .size = 4,
                               .stages = VK_PIPELINE_STAGE_2_TRANSFER_BIT,
                               .access = VK_ACCESS_2_TRANSFER_WRITE_BIT,
                               .flags = i * VKBUF_BUFFER_USE_OVERWRITES};
  }
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_command_encoder_record_raw(encoder, uses, 2, fill_both_ends, f.buffer));
  submit(f, encoder);
  REQUIRE(holds(f, "aaaa........bbbb"));

  uses[1].struct_size = 0;
  encoder = new_encoder(f);
  REFUSED(vkbuf_command_encoder_record_raw(encoder, uses, 2, fill_both_ends, f.buffer),
          "struct_size of uses is 0");
  vkbuf_command_encoder_release(encoder);
}

int main(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  a_wrong_size_is_refused(f);
  a_shorter_struct_is_neither_read_nor_written(f);
  each_element_of_an_array_needs_its_size(f);
  tear_down(f);
}
