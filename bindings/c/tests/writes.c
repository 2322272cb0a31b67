// Writes that are prepared with no lock.

#include "support.h"

static int warnings;

static void count_warnings(void *unused, VkbufLogLevel level, const char *message) {
  (void)unused;
  REQUIRE(level == VKBUF_LOG_LEVEL_WARNING && strstr(message, "finish"));
  warnings++;
}

static VkbufWriteView *view_full_of(Fixture f, VkDeviceSize offset, char byte) {
  VkbufWriteView *view;
  void *data;
  OK(vkbuf_queue_write_buffer_with(f.queue, f.buffer, offset, 4, &data, &view));
  REQUIRE((uintptr_t)data % 16 == 0 && memcmp(data, "\0\0\0\0", 4) == 0);
  memset(data, byte, 4);
  return view;
}

static void only_the_finish_of_a_view_writes(Fixture f) {
  VkbufWriteView *finished = view_full_of(f, 0, 'a');
  VkbufWriteView *released = view_full_of(f, 4, 'b');
  VkbufWriteView *discarded = view_full_of(f, 8, 'c');
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 0, "klmnopqrstuvwxyz", 16));
  REQUIRE(holds(f, "klmnopqrstuvwxyz"));
  OK(vkbuf_write_view_finish(finished));
  OK(vkbuf_write_view_discard(discarded));
  FAILS(vkbuf_write_view_finish(finished), VKBUF_ERROR_OPERATION, "the view is used up");
  FAILS(vkbuf_write_view_finish(discarded), VKBUF_ERROR_OPERATION, "the view is used up");
  warnings = 0;
  vkbuf_write_view_release(finished);
  vkbuf_write_view_release(discarded);
  REQUIRE(warnings == 0);
  vkbuf_write_view_release(released);
  REQUIRE(warnings == 1 && holds(f, "aaaaopqrstuvwxyz"));
}

static void a_view_takes_any_alignment(Fixture f) {
  VkbufWriteView *view;
  void *data;
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 0, "klmnopqr", 8));
  OK(vkbuf_queue_write_buffer_with(f.queue, f.buffer, 1, 5, &data, &view));
  memset(data, 'a', 5);
  OK(vkbuf_write_view_finish(view));
  vkbuf_write_view_release(view);
  REQUIRE(holds(f, "kaaaaaqr........"));
}

static void a_view_is_checked_at_both_ends(Fixture f) {
  VkbufWriteView *view;
  void *data = &view;
  FAILS(vkbuf_queue_write_buffer_with(f.queue, f.buffer, 16, 4, &data, &view),
        VKBUF_ERROR_VALIDATION, "16..20");
  REQUIRE(view == NULL && data == NULL);
  NULL_IS_REFUSED(vkbuf_queue_write_buffer_with(NULL, f.buffer, 0, 4, &data, &view), "queue");
  NULL_IS_REFUSED(vkbuf_queue_write_buffer_with(f.queue, NULL, 0, 4, &data, &view), "buffer");
  NULL_IS_REFUSED(vkbuf_queue_write_buffer_with(f.queue, f.buffer, 0, 4, NULL, &view), "data");
  NO_PLACE(vkbuf_queue_write_buffer_with(f.queue, f.buffer, 0, 4, &data, NULL));
  NULL_IS_REFUSED(vkbuf_write_view_finish(NULL), "view");
  NULL_IS_REFUSED(vkbuf_write_view_discard(NULL), "view");

  view = view_full_of(f, 0, 'a');
  OK(vkbuf_buffer_destroy(f.buffer));
  FAILS(vkbuf_write_view_finish(view), VKBUF_ERROR_VALIDATION, "destroyed");
  vkbuf_write_view_release(view);
}

static VkbufBufferWriter *writer_of(Fixture f, VkDeviceSize offset, const char *text) {
  VkbufBufferWriter *writer;
  OK(vkbuf_queue_writer(f.queue, f.buffer, &writer));
  OK(vkbuf_buffer_writer_write(writer, offset, text, strlen(text)));
  return writer;
}

static void only_the_finish_of_a_writer_writes(Fixture f) {
  VkbufBufferWriter *finished = writer_of(f, 0, "abcdefgh");
  VkbufBufferWriter *released = writer_of(f, 8, "ijkl");
  VkbufBufferWriter *discarded = writer_of(f, 12, "mnop");
  FAILS(vkbuf_buffer_writer_write(finished, 16, "wxyz", 4), VKBUF_ERROR_VALIDATION, "16..20");
  OK(vkbuf_buffer_writer_write(finished, 4, "wxyz", 4));
  REQUIRE(holds(f, "................"));
  OK(vkbuf_buffer_writer_finish(finished));
  OK(vkbuf_buffer_writer_discard(discarded));
  FAILS(vkbuf_buffer_writer_write(finished, 0, "wxyz", 4), VKBUF_ERROR_OPERATION,
        "the writer is used up");
  FAILS(vkbuf_buffer_writer_finish(discarded), VKBUF_ERROR_OPERATION, "the writer is used up");
  warnings = 0;
  vkbuf_buffer_writer_release(finished);
  vkbuf_buffer_writer_release(discarded);
  REQUIRE(warnings == 0);
  vkbuf_buffer_writer_release(released);
  REQUIRE(warnings == 1 && holds(f, "abcdwxyz........"));
}

static void a_writer_is_checked_at_both_ends(Fixture f) {
  VkbufBufferWriter *writer;
  NULL_IS_REFUSED(vkbuf_queue_writer(NULL, f.buffer, &writer), "queue");
  NULL_IS_REFUSED(vkbuf_queue_writer(f.queue, NULL, &writer), "buffer");
  NO_PLACE(vkbuf_queue_writer(f.queue, f.buffer, NULL));
  NULL_IS_REFUSED(vkbuf_buffer_writer_write(NULL, 0, "abcd", 4), "writer");
  NULL_IS_REFUSED(vkbuf_buffer_writer_finish(NULL), "writer");
  NULL_IS_REFUSED(vkbuf_buffer_writer_discard(NULL), "writer");

  writer = writer_of(f, 0, "abcd");
  NULL_IS_REFUSED(vkbuf_buffer_writer_write(writer, 0, NULL, 4), "data");
  OK(vkbuf_buffer_destroy(f.buffer));
  FAILS(vkbuf_buffer_writer_finish(writer), VKBUF_ERROR_VALIDATION, "destroyed");
  vkbuf_buffer_writer_release(writer);
  FAILS(vkbuf_queue_writer(f.queue, f.buffer, &writer), VKBUF_ERROR_VALIDATION, "destroyed");
}

int main(void) {
  vkbuf_set_log_callback(VKBUF_LOG_LEVEL_WARNING, count_warnings, NULL);
  run(only_the_finish_of_a_view_writes);
  run(a_view_takes_any_alignment);
  run(a_view_is_checked_at_both_ends);
  run(only_the_finish_of_a_writer_writes);
  run(a_writer_is_checked_at_both_ends);
}
