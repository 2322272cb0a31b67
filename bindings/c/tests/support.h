// What the tests share. Each file is a program that prints nothing if it passes.

#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkbuf.h>

#define COPY_BOTH (VKBUF_BUFFER_USAGE_COPY_SRC | VKBUF_BUFFER_USAGE_COPY_DST)
#define READABLE (VKBUF_BUFFER_USAGE_MAP_READ | VKBUF_BUFFER_USAGE_COPY_DST)

static inline void require(int holds, const char *what, const char *file, int line) {
  if (!holds) {
    (void)fprintf(stderr, "%s:%d: %s\n  last error: %s\n", file, line, what, vkbuf_last_error());
    abort();
  }
}

#define REQUIRE(condition) require((condition), #condition, __FILE__, __LINE__)
#define OK(call) REQUIRE((call) == VKBUF_SUCCESS)
// The call gives this status, with these words in its message.
#define FAILS(call, status, words) REQUIRE((call) == (status) && strstr(vkbuf_last_error(), words))
#define REFUSED(call, words) FAILS(call, VKBUF_ERROR_INVALID_ARGUMENT, words)
#define NULL_IS_REFUSED(call, name) REFUSED(call, name " is null")
#define NO_PLACE(call) NULL_IS_REFUSED(call, "the place for the new handle")

// A device, and a buffer of 16 bytes called "subject".
typedef struct {
  VkbufDevice *device;
  VkbufQueue *queue;
  VkbufBuffer *buffer;
} Fixture;

static inline VkbufBuffer *new_buffer(VkbufDevice *device, VkbufBufferUsages usage) {
  const VkbufBufferDescriptor descriptor = {
      .struct_size = sizeof descriptor, .label = "subject", .size = 16, .usage = usage};
  VkbufBuffer *buffer;
  OK(vkbuf_device_create_buffer(device, &descriptor, &buffer));
  return buffer;
}

// Takes over the caller's reference to the device.
static inline Fixture fixture_on(VkbufDevice *device, VkbufBufferUsages usage) {
  Fixture fixture = {.device = device, .buffer = new_buffer(device, usage)};
  OK(vkbuf_device_get_queue(device, &fixture.queue));
  return fixture;
}

static inline Fixture set_up(const VkbufDeviceOptions *options, VkbufBufferUsages usage) {
  VkbufDevice *device;
  OK(vkbuf_device_create(options, &device));
  return fixture_on(device, usage);
}

static inline void tear_down(Fixture fixture) {
  vkbuf_device_release(fixture.device);
  vkbuf_queue_release(fixture.queue);
  vkbuf_buffer_release(fixture.buffer);
}

// Runs a test on a new fixture, whose device can be destroyed only if the test has let go of it.
static inline void run(void (*test)(Fixture)) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  test(f);
  OK(vkbuf_device_destroy(f.device));
  tear_down(f);
}

static inline VkbufCommandEncoder *new_encoder(Fixture fixture) {
  VkbufCommandEncoder *encoder;
  OK(vkbuf_device_create_command_encoder(fixture.device, NULL, &encoder));
  return encoder;
}

// Releases the encoder.
static inline VkbufCommandBuffer *finish(VkbufCommandEncoder *encoder) {
  VkbufCommandBuffer *commands;
  OK(vkbuf_command_encoder_finish(encoder, &commands));
  vkbuf_command_encoder_release(encoder);
  return commands;
}

// Releases the encoder.
static inline void submit(Fixture fixture, VkbufCommandEncoder *encoder) {
  VkbufCommandBuffer *commands = finish(encoder);
  OK(vkbuf_queue_submit(fixture.queue, &commands, 1, NULL));
  vkbuf_command_buffer_release(commands);
}

// Whether the fixture's buffer has these 16 bytes, where a dot stands for zero.
static inline int holds(Fixture fixture, const char *expected) {
  char bytes[16];
  OK(vkbuf_queue_read_buffer_into(fixture.queue, fixture.buffer, 0, bytes, sizeof bytes));
  for (size_t i = 0; i < sizeof bytes; i++) {
    if (bytes[i] != (expected[i] == '.' ? 0 : expected[i])) {
      return 0;
    }
  }
  return 1;
}

static inline VkbufRawDevice raw_of(VkbufDevice *device) {
  VkbufRawDevice raw = {.struct_size = sizeof raw};
  OK(vkbuf_device_get_raw(device, &raw));
  return raw;
}

static inline uint64_t counter(Fixture fixture, const char *name) {
  uint64_t value;
  OK(vkbuf_device_get_counter(fixture.device, name, &value));
  return value;
}

static inline VkbufMemoryReport report_of(Fixture fixture) {
  VkbufMemoryReport report = {.struct_size = sizeof report};
  OK(vkbuf_device_get_memory_report(fixture.device, &report));
  return report;
}

static inline VkbufBufferInfo info_of(VkbufBuffer *buffer) {
  VkbufBufferInfo info = {.struct_size = sizeof info};
  OK(vkbuf_buffer_get_info(buffer, &info));
  return info;
}

static inline VkbufRawBuffer place_of(VkbufBuffer *buffer) {
  VkbufRawBuffer raw = {.struct_size = sizeof raw};
  OK(vkbuf_buffer_get_raw(buffer, &raw));
  return raw;
}

// Releases the result.
static inline void await(VkbufPending *pending) {
  OK(vkbuf_pending_wait(pending, UINT64_MAX));
  vkbuf_pending_release(pending);
}

static inline void wait_for_all_work(Fixture fixture) {
  VkbufPending *done;
  OK(vkbuf_queue_flush(fixture.queue, &done));
  await(done);
}

static inline VkSemaphore new_timeline(VkbufDevice *device) {
  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                      .pNext = &type};
  VkSemaphore semaphore;
  REQUIRE(vkCreateSemaphore(raw_of(device).device, &info, NULL, &semaphore) == VK_SUCCESS);
  return semaphore;
}

static inline void signal_timeline(VkbufDevice *device, VkSemaphore semaphore, uint64_t value) {
  const VkSemaphoreSignalInfo info = {
      .sType = VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, .semaphore = semaphore, .value = value};
  REQUIRE(vkSignalSemaphore(raw_of(device).device, &info) == VK_SUCCESS);
}

static inline void await_timeline(VkbufDevice *device, VkSemaphore semaphore, uint64_t value) {
  const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                    .semaphoreCount = 1,
                                    .pSemaphores = &semaphore,
                                    .pValues = &value};
  REQUIRE(vkWaitSemaphores(raw_of(device).device, &info, UINT64_MAX) == VK_SUCCESS);
}

// A gate holds all later work back until it is opened.
static inline VkSemaphore close_gate(Fixture fixture) {
  VkSemaphore gate = new_timeline(fixture.device);
  OK(vkbuf_queue_wait_for(fixture.queue, gate, 1, NULL));
  return gate;
}

// Waits for all work, and destroys the semaphore.
static inline void drop_timeline(Fixture fixture, VkSemaphore semaphore) {
  wait_for_all_work(fixture);
  vkDestroySemaphore(raw_of(fixture.device).device, semaphore, NULL);
}

#endif
