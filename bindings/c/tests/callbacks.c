// Callbacks run once, with their user data, on the thread that the header names.

#include "support.h"
#include <pthread.h>
#include <semaphore.h>

typedef struct {
  sem_t called;
  pthread_t thread;
  int calls;
  VkbufStatus status;
  char text[128]; // the message, or the bytes of a read
} Witness;

static void note(void *user_data, VkbufPending *pending, VkbufStatus status, const char *message) {
  Witness *witness = user_data;
  const void *data = message;
  size_t size = strlen(message);
  if (status == VKBUF_SUCCESS) {
    REQUIRE(size == 0);
    const VkbufStatus got = vkbuf_pending_get_bytes(pending, &data, &size);
    REQUIRE(got == VKBUF_SUCCESS || strstr(vkbuf_last_error(), "not a read"));
  }
  REQUIRE(size < sizeof witness->text);
  memcpy(witness->text, size ? data : "", size);
  witness->calls++;
  witness->thread = pthread_self();
  witness->status = status;
  REQUIRE(sem_post(&witness->called) == 0);
}

static void watch(VkbufPending *pending, Witness *witness) {
  *witness = (Witness){.calls = 0};
  REQUIRE(sem_init(&witness->called, 0, 0) == 0);
  OK(vkbuf_pending_on_ready(pending, note, witness));
}

static int called_once_here(const Witness *witness) {
  return witness->calls == 1 && pthread_equal(witness->thread, pthread_self());
}

static const VkbufDeviceOptions NO_THREAD = {.struct_size = sizeof NO_THREAD,
                                             .completion_thread = VKBUF_SWITCH_OFF};

static void a_released_result_still_calls_back_on_the_completion_thread(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 0, "abcd", 4));
  VkSemaphore gate = close_gate(f);
  VkbufPending *read;
  Witness witness;
  OK(vkbuf_queue_read_buffer(f.queue, f.buffer, 1, 3, &read));
  watch(read, &witness);
  FAILS(vkbuf_pending_on_ready(read, note, NULL), VKBUF_ERROR_OPERATION, "already has a callback");
  REQUIRE(vkbuf_pending_wait(read, 0) == VKBUF_TIMEOUT);
  REQUIRE(vkbuf_pending_wait(read, 1000000) == VKBUF_TIMEOUT && witness.calls == 0);
  vkbuf_pending_release(read);

  signal_timeline(f.device, gate, 1);
  REQUIRE(sem_wait(&witness.called) == 0);
  drop_timeline(f, gate);
  OK(vkbuf_device_destroy(f.device));
  tear_down(f);
  REQUIRE(witness.calls == 1 && !called_once_here(&witness));
  REQUIRE(witness.status == VKBUF_SUCCESS && !strcmp(witness.text, "bcd"));
}

static void a_result_that_is_there_calls_back_inside_the_call(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkbufPending *done;
  Witness witness;
  OK(vkbuf_queue_flush(f.queue, &done));
  OK(vkbuf_pending_wait(done, UINT64_MAX));
  OK(vkbuf_pending_retain(done));
  vkbuf_pending_release(done);
  watch(done, &witness);
  REQUIRE(called_once_here(&witness) && witness.status == VKBUF_SUCCESS);
  vkbuf_pending_release(done);
  tear_down(f);
}

static void with_no_completion_thread_a_poll_calls_back(void) {
  const Fixture f = set_up(&NO_THREAD, COPY_BOTH);
  VkSemaphore gate = close_gate(f);
  VkbufPending *done;
  Witness witness;
  OK(vkbuf_queue_flush(f.queue, &done));
  watch(done, &witness);
  OK(vkbuf_device_poll(f.device));
  REQUIRE(witness.calls == 0);

  VkSemaphore end;
  uint64_t value;
  OK(vkbuf_pending_get_semaphore(done, &end, &value));
  signal_timeline(f.device, gate, 1);
  await_timeline(f.device, end, value);
  REQUIRE(witness.calls == 0);
  OK(vkbuf_device_poll(f.device));
  REQUIRE(called_once_here(&witness));
  vkbuf_pending_release(done);
  drop_timeline(f, gate);
  tear_down(f);
}

static void an_unmap_calls_back_with_an_abort(void) {
  const Fixture f = set_up(&NO_THREAD, READABLE);
  VkSemaphore gate = close_gate(f);
  VkbufPending *map;
  Witness witness;
  VkbufBufferInfo info = {.struct_size = sizeof info};
  OK(vkbuf_buffer_map_async(f.buffer, VKBUF_MAP_MODE_READ, 0, VK_WHOLE_SIZE, &map));
  watch(map, &witness);
  OK(vkbuf_buffer_get_info(f.buffer, &info));
  REQUIRE(info.map_state == VKBUF_MAP_STATE_PENDING);
  OK(vkbuf_buffer_unmap(f.buffer));
  REQUIRE(called_once_here(&witness) && witness.status == VKBUF_ERROR_ABORT);
  FAILS(vkbuf_pending_wait(map, UINT64_MAX), VKBUF_ERROR_ABORT, "subject");
  REQUIRE(!strcmp(witness.text, vkbuf_last_error()));

  signal_timeline(f.device, gate, 1);
  drop_timeline(f, gate);
  vkbuf_pending_release(map);
  tear_down(f);
  REQUIRE(witness.calls == 1);
}

static void destroying_the_device_runs_the_callbacks_that_are_left(void) {
  const Fixture f = set_up(&NO_THREAD, COPY_BOTH);
  Witness witnesses[20];
  for (size_t i = 0; i < 20; i++) {
    VkbufPending *read;
    OK(vkbuf_queue_read_buffer(f.queue, f.buffer, 0, 4, &read));
    watch(read, &witnesses[i]);
    vkbuf_pending_release(read);
  }
  OK(vkbuf_device_destroy(f.device));
  for (size_t i = 0; i < 20; i++) {
    REQUIRE(called_once_here(&witnesses[i]));
  }
  tear_down(f);
}

static void use_the_encoder(void *encoder, VkCommandBuffer commands) {
  VkbufCommandBuffer *finished;
  REQUIRE(commands != VK_NULL_HANDLE);
  FAILS(vkbuf_command_encoder_pop_debug_group(encoder), VKBUF_ERROR_OPERATION, "another call");
  FAILS(vkbuf_command_encoder_finish(encoder, &finished), VKBUF_ERROR_OPERATION, "another call");
}

static void a_recording_callback_cannot_use_its_own_encoder(void) {
  const Fixture f = set_up(NULL, COPY_BOTH);
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_command_encoder_record_raw(encoder, NULL, 0, use_the_encoder, encoder));
  REQUIRE(!strcmp(vkbuf_last_error(), "finish: another call is using the encoder"));
  submit(f, encoder);
  tear_down(f);
}

int main(void) {
  a_released_result_still_calls_back_on_the_completion_thread();
  a_result_that_is_there_calls_back_inside_the_call();
  with_no_completion_thread_a_poll_calls_back();
  an_unmap_calls_back_with_an_abort();
  destroying_the_device_runs_the_callbacks_that_are_left();
  a_recording_callback_cannot_use_its_own_encoder();
}
