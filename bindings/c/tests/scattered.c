// Many records in one call, on the queue and in an encoder.

#include "support.h"

typedef struct {
  VkbufBuffer *buffer;
  const uint32_t *indices;
  size_t index_count;
  const void *records;
  size_t record_count;
  size_t record_size;
} Scatter;

static VkbufStatus on_the_queue(Fixture f, Scatter s) {
  return vkbuf_queue_write_scattered(f.queue, s.buffer, s.indices, s.index_count, s.records,
                                     s.record_count, s.record_size);
}

// The command's status is ignored, since the finish repeats it.
static VkbufStatus in_an_encoder(Fixture f, Scatter s) {
  VkbufCommandEncoder *encoder = new_encoder(f);
  VkbufCommandBuffer *commands;
  vkbuf_command_encoder_write_scattered(encoder, s.buffer, s.indices, s.index_count, s.records,
                                        s.record_count, s.record_size);
  const VkbufStatus status = vkbuf_command_encoder_finish(encoder, &commands);
  if (status == VKBUF_SUCCESS) {
    OK(vkbuf_queue_submit(f.queue, &commands, 1, NULL));
  }
  vkbuf_command_buffer_release(commands);
  vkbuf_command_encoder_release(encoder);
  return status;
}

static VkbufStatus (*scatter)(Fixture, Scatter);

static void records_of_any_size_land_at_their_indices_and_the_later_wins(Fixture f) {
  const uint32_t indices[] = {1, 3, 1};
  const char *const unaligned = &"-aaaabbbbcccc"[1];
  OK(scatter(f, (Scatter){f.buffer, indices, 3, unaligned, 3, 4}));
  REQUIRE(holds(f, "....cccc....bbbb"));
  OK(scatter(f, (Scatter){f.buffer, indices, 1, "klmnopqr", 1, 8}));
  OK(scatter(f, (Scatter){f.buffer, NULL, 0, NULL, 0, 12}));
  OK(scatter(f, (Scatter){f.buffer, indices, 3, NULL, 3, 0}));
  REQUIRE(holds(f, "....ccccklmnopqr"));
}

static void a_bad_call_writes_nothing(Fixture f) {
  const uint32_t indices[] = {0, 4};
  const char *const text = "aaaabbbb";
  FAILS(scatter(f, (Scatter){f.buffer, indices, 2, text, 2, 4}), VKBUF_ERROR_VALIDATION, "subject");
  FAILS(scatter(f, (Scatter){f.buffer, indices, 1, text, 2, 4}), VKBUF_ERROR_VALIDATION,
        "2 records");
  FAILS(scatter(f, (Scatter){f.buffer, indices, 1, text, 2, 0}), VKBUF_ERROR_VALIDATION,
        "2 records");
  FAILS(scatter(f, (Scatter){f.buffer, indices, 1, text, 1, 6}), VKBUF_ERROR_OPERATION, "6");
  FAILS(scatter(f, (Scatter){f.buffer, indices, 2, text, 0, SIZE_MAX - 3}), VKBUF_ERROR_VALIDATION,
        "0 records");
  REFUSED(scatter(f, (Scatter){f.buffer, indices, 2, text, 2, SIZE_MAX - 3}),
          "cannot be 2 records");
  REFUSED(scatter(f, (Scatter){f.buffer, indices, SIZE_MAX, text, 1, 4}), "indices cannot have");
  NULL_IS_REFUSED(scatter(f, (Scatter){NULL, indices, 1, text, 1, 4}), "buffer");
  NULL_IS_REFUSED(scatter(f, (Scatter){f.buffer, NULL, 1, text, 1, 4}), "indices");
  NULL_IS_REFUSED(scatter(f, (Scatter){f.buffer, indices, 1, NULL, 1, 4}), "records");
  NULL_IS_REFUSED(vkbuf_queue_write_scattered(NULL, f.buffer, indices, 1, text, 1, 4), "queue");
  NULL_IS_REFUSED(vkbuf_command_encoder_write_scattered(NULL, f.buffer, indices, 1, text, 1, 4),
                  "encoder");
  REQUIRE(holds(f, "................"));
}

int main(void) {
  for (int way = 0; way < 2; way++) {
    scatter = way ? in_an_encoder : on_the_queue;
    run(records_of_any_size_land_at_their_indices_and_the_later_wins);
    run(a_bad_call_writes_nothing);
  }
}
