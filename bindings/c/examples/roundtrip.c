// Writes a buffer, clears part of it, maps it and reads it, on a device that vkbuf creates.
//
//   cc roundtrip.c $(pkg-config --cflags --libs vkbuf)

#include <stdio.h>
#include <stdlib.h>
#include <vkbuf.h>

static void check(VkbufStatus status) {
  if (status != VKBUF_SUCCESS) {
    (void)fprintf(stderr, "%s\n", vkbuf_last_error());
    exit(EXIT_FAILURE);
  }
}

static void print_line(void *stream, const char *line) { (void)fprintf(stream, "%s\n", line); }

int main(void) {
  VkbufDevice *device;
  VkbufQueue *queue;
  check(vkbuf_device_create(NULL, &device));
  check(vkbuf_device_get_queue(device, &queue));

  const float heights[6] = {1, 2, 3, 4, 5, 6};
  const VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor,
      .label = "heights",
      .size = sizeof heights,
      .usage = VKBUF_BUFFER_USAGE_COPY_DST | VKBUF_BUFFER_USAGE_MAP_READ,
  };
  VkbufBuffer *buffer;
  check(vkbuf_device_create_buffer(device, &descriptor, &buffer));
  check(vkbuf_queue_write_buffer(queue, buffer, 0, heights, sizeof heights));

  // A call that breaks a rule changes nothing, and says why.
  if (vkbuf_queue_write_buffer(queue, buffer, 8, heights, sizeof heights) != VKBUF_SUCCESS) {
    printf("refused: %s\n", vkbuf_last_error());
  }

  VkbufCommandEncoder *encoder;
  VkbufCommandBuffer *commands;
  check(vkbuf_device_create_command_encoder(device, "flatten", &encoder));
  check(vkbuf_command_encoder_clear_buffer(encoder, buffer, 2 * sizeof(float), 2 * sizeof(float)));
  check(vkbuf_command_encoder_finish(encoder, &commands));
  check(vkbuf_queue_submit(queue, &commands, 1, NULL));
  vkbuf_command_buffer_release(commands);
  vkbuf_command_encoder_release(encoder);

  VkbufPending *map;
  check(vkbuf_buffer_map_async(buffer, VKBUF_MAP_MODE_READ, 0, VK_WHOLE_SIZE, &map));
  check(vkbuf_pending_wait(map, UINT64_MAX));
  vkbuf_pending_release(map);

  const void *data;
  VkbufView *view;
  check(vkbuf_buffer_get_mapped_range(buffer, 0, VK_WHOLE_SIZE, &data, &view));
  const float *read = data;
  printf("heights: %g %g %g %g %g %g\n", read[0], read[1], read[2], read[3], read[4], read[5]);
  vkbuf_view_release(view);
  check(vkbuf_buffer_unmap(buffer));

  check(vkbuf_device_destroy(device));
  // With VKBUF_VULKAN_VALIDATION=1, this shows what the Khronos layer had to say.
  check(vkbuf_device_take_validation_messages(device, print_line, stderr));
  vkbuf_buffer_release(buffer);
  vkbuf_queue_release(queue);
  vkbuf_device_release(device);
  return EXIT_SUCCESS;
}
