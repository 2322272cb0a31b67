// A plugin that does everything in vkbuf that starts a thread or leaves something on its caller's,
// and then releases it all. host.c loads it.

#include "../support.h"
#include <semaphore.h>

static void post(void *called, VkbufPending *pending, VkbufStatus status, const char *message) {
  REQUIRE(pending && status == VKBUF_SUCCESS && !*message && sem_post(called) == 0);
}

static void count(void *lines, VkbufLogLevel level, const char *message) {
  *(int *)lines += level == VKBUF_LOG_LEVEL_INFO && *message;
}

static void do_nothing(void *user_data) { (void)user_data; }

// With `quiet` it avoids an error's message and vkbuf's threads, either of which makes the C
// library put off the unloading until this thread has ended.
void run_plugin(int quiet) {
  static char large[8 << 20];
  const VkbufDeviceOptions options = {.struct_size = sizeof options, .copy_threads = quiet ? 1 : 2};
  int lines = 0;
  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_INFO, count, &lines);
  const Fixture f = set_up(&options, COPY_BOTH);
  VkbufBuffer *buffer;
  OK(vkbuf_device_create_buffer_init(f.device, NULL, COPY_BOTH, large, sizeof large, &buffer));
  OK(vkbuf_device_with_queue_lock(f.device, do_nothing, NULL));
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 0, "abcd", 4));
  REQUIRE(holds(f, "abcd............") && lines == 1);

  sem_t called;
  if (!quiet) {
    VkbufPending *done;
    VkSemaphore gate = close_gate(f);
    FAILS(vkbuf_queue_write_buffer(f.queue, f.buffer, 1, "abcd", 4), VKBUF_ERROR_VALIDATION, "");
    REQUIRE(sem_init(&called, 0, 0) == 0);
    OK(vkbuf_queue_flush(f.queue, &done));
    OK(vkbuf_pending_on_ready(done, post, &called));
    signal_timeline(f.device, gate, 1);
    REQUIRE(sem_wait(&called) == 0);
    vkbuf_pending_release(done);
    drop_timeline(f, gate);
  }
  OK(vkbuf_device_destroy(f.device));
  vkbuf_buffer_release(buffer);
  tear_down(f);
  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_WARNING, NULL, NULL);
}
