// struct_size: callers built with this header, with a later one, or by mistake.

#include "support.h"

// Programs that are already built have these sizes, on a 64-bit target. When a struct grows, its
// FIRST_SIZE in the Rust source takes the number from here.
static void the_structs_keep_their_first_sizes(void) {
  REQUIRE(sizeof(VkbufDeviceOptions) == 56);
  REQUIRE(sizeof(VkbufAdapterInfo) == 48);
  REQUIRE(sizeof(VkbufLimits) == 32);
  REQUIRE(sizeof(VkbufMemoryReport) == 72);
  REQUIRE(sizeof(VkbufBufferDescriptor) == 40);
  REQUIRE(sizeof(VkbufBufferInfo) == 32);
  REQUIRE(sizeof(VkbufRawDevice) == 72);
  REQUIRE(sizeof(VkbufEngineCallbacks) == 40);
  REQUIRE(sizeof(VkbufRawBuffer) == 40);
  REQUIRE(sizeof(VkbufBufferUse) == 56);
  REQUIRE(sizeof(VkbufSubmitOptions) == 48);
  REQUIRE(sizeof(VkbufSemaphoreValue) == 16);
}

// The call is refused for each wrong size of `given`, a struct of that type.
#define NEEDS_ITS_SIZE(Type, call)                                                                 \
  do {                                                                                             \
    const size_t sizes[] = {0, sizeof(void *), sizeof(Type) - 8, sizeof(Type) + 1, SIZE_MAX - 7};  \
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
  the_structs_keep_their_first_sizes();
  a_wrong_size_is_refused(f);
  a_later_field_is_accepted_only_while_it_is_zero(f);
  a_later_field_is_filled_with_zero(f);
  an_array_has_the_callers_stride(f);
  tear_down(f);
}
