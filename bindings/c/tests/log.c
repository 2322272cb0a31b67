// Where messages go, and the names of statuses.

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): POSIX asks for it.
#define _POSIX_C_SOURCE 200809L

#include "support.h"
#include <unistd.h>

#define MISTAKE "VkFenceCreateInfo-sType"

static void make_a_vulkan_mistake(Fixture f) {
  const VkbufRawDevice raw = raw_of(f.device);
  const VkFenceCreateInfo no_type = {0};
  VkFence fence;
  if (vkCreateFence(raw.device, &no_type, NULL, &fence) == VK_SUCCESS) {
    vkDestroyFence(raw.device, fence, NULL);
  }
}

static void make_a_vkbuf_mistake(Fixture f) {
  FAILS(vkbuf_queue_write_buffer(f.queue, f.buffer, 16, "abcd", 4), VKBUF_ERROR_VALIDATION, "");
}

// What `work` prints on stderr. It lasts until the next call.
static const char *stderr_of(void (*work)(Fixture), Fixture f) {
  static char text[4096];
  FILE *file = tmpfile();
  const int original = dup(STDERR_FILENO);
  REQUIRE(file && dup2(fileno(file), STDERR_FILENO) >= 0);
  work(f);
  REQUIRE(dup2(original, STDERR_FILENO) >= 0 && close(original) == 0);
  REQUIRE(fseek(file, 0, SEEK_SET) == 0);
  text[fread(text, 1, sizeof text - 1, file)] = 0;
  REQUIRE(fclose(file) == 0);
  return text;
}

static void count_mistakes(void *count, const char *message) {
  *(int *)count += strstr(message, MISTAKE) != NULL;
}

static void the_variable_alone_puts_the_layers_messages_on_stderr(void) {
  REQUIRE(setenv("VKBUF_VULKAN_VALIDATION", "1", 1) == 0);
  const Fixture f = set_up(NULL, COPY_BOTH);
  REQUIRE(unsetenv("VKBUF_VULKAN_VALIDATION") == 0);
  REQUIRE(strstr(stderr_of(make_a_vulkan_mistake, f), "vkbuf: VUID-" MISTAKE) != NULL);
  REQUIRE(*stderr_of(make_a_vkbuf_mistake, f) == 0);

  int count = 0;
  OK(vkbuf_device_take_validation_messages(f.device, count_mistakes, &count));
  REQUIRE(count == 1);
  OK(vkbuf_device_take_validation_messages(f.device, count_mistakes, &count));
  REQUIRE(count == 1);
  tear_down(f);
}

typedef struct {
  int count;
  VkbufLogLevel level;
  char message[1024];
} Log;

static void keep_last(void *user_data, VkbufLogLevel level, const char *message) {
  Log *log = user_data;
  log->count++;
  log->level = level;
  REQUIRE(snprintf(log->message, sizeof log->message, "%s", message) > 0);
}

static void a_callback_takes_the_messages_up_to_its_level(void) {
  const VkbufDeviceOptions options = {.struct_size = sizeof options,
                                      .vulkan_validation = VKBUF_SWITCH_ON};
  Log log = {0};
  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_INFO, keep_last, &log);
  const Fixture f = set_up(&options, COPY_BOTH);
  REQUIRE(log.count == 1 && log.level == VKBUF_LOG_LEVEL_INFO && strstr(log.message, "opened"));
  REQUIRE(*stderr_of(make_a_vulkan_mistake, f) == 0);
  make_a_vkbuf_mistake(f);
  REQUIRE(log.count == 2 && log.level == VKBUF_LOG_LEVEL_ERROR && strstr(log.message, MISTAKE));

  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_DEBUG, keep_last, &log);
  make_a_vkbuf_mistake(f);
  REQUIRE(log.count == 3 && log.level == VKBUF_LOG_LEVEL_DEBUG);
  REQUIRE(!strcmp(log.message, vkbuf_last_error()));

  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_OFF, keep_last, &log);
  REQUIRE(*stderr_of(make_a_vulkan_mistake, f) == 0);
  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_DEBUG, NULL, NULL);
  REQUIRE(strstr(stderr_of(make_a_vkbuf_mistake, f), "vkbuf: write_buffer: ") && log.count == 3);
  tear_down(f);
}

static void share_and_release(Fixture f, void (*meanwhile)(Fixture)) {
  VkbufSharedBuffer *shared;
  OK(vkbuf_buffer_share(f.buffer, &shared));
  meanwhile(f);
  vkbuf_shared_buffer_release(shared);
}

static void a_share_with_no_submit_in_its_life_is_a_warning(void) {
  Log log = {0};
  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_WARNING, keep_last, &log);
  const Fixture f = set_up(NULL, COPY_BOTH);
  share_and_release(f, wait_for_all_work);
  REQUIRE(log.count == 0);
  share_and_release(f, make_a_vkbuf_mistake);
  REQUIRE(log.count == 1 && log.level == VKBUF_LOG_LEVEL_WARNING && strstr(log.message, "subject"));
  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_WARNING, NULL, NULL);
  tear_down(f);
}

static void each_status_has_the_name_of_its_constant(void) {
#define NAMED(status) REQUIRE(!strcmp(vkbuf_status_name(status), #status))
  NAMED(VKBUF_SUCCESS);
  NAMED(VKBUF_TIMEOUT);
  NAMED(VKBUF_ERROR_INVALID_ARGUMENT);
  NAMED(VKBUF_ERROR_VALIDATION);
  NAMED(VKBUF_ERROR_OUT_OF_MEMORY);
  NAMED(VKBUF_ERROR_INTERNAL);
  NAMED(VKBUF_ERROR_RANGE);
  NAMED(VKBUF_ERROR_OPERATION);
  NAMED(VKBUF_ERROR_ABORT);
  NAMED(VKBUF_ERROR_DEVICE_LOST);
  NAMED(VKBUF_ERROR_WOULD_BLOCK);
  NAMED(VKBUF_ERROR_UNSUPPORTED);
  NAMED(VKBUF_ERROR_PANIC);
  REQUIRE(!strcmp(vkbuf_status_name(-1000), "an unknown status"));
}

int main(void) {
  // Only vkbuf's own options may load the layer here.
  REQUIRE(unsetenv("VK_INSTANCE_LAYERS") == 0);
  the_variable_alone_puts_the_layers_messages_on_stderr();
  a_callback_takes_the_messages_up_to_its_level();
  a_share_with_no_submit_in_its_life_is_a_warning();
  each_status_has_the_name_of_its_constant();
}
