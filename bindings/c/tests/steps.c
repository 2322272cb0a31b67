// A frame of several steps, and what waits for its end.

#include "engine.h"

static VkbufStep commands_of(VkbufCommandEncoder *encoder) {
  return (VkbufStep){.struct_size = sizeof(VkbufStep), .commands = finish(encoder)};
}

static VkbufStep write_step(Fixture f, VkbufBuffer *buffer, const char *text) {
  VkbufCommandEncoder *encoder = new_encoder(f);
  OK(vkbuf_command_encoder_write_buffer(encoder, buffer, 0, text, 4));
  return commands_of(encoder);
}

// Each frame uploads a word, has the engine copy it, reads the copy, and clears it again.
static void a_replayed_command_buffer_runs_between_vkbufs_in_one_submit(VkbufStepKind kind) {
  const Engine engine = start(COPY_BOTH, 0);
  const Fixture f = engine.f;
  VkbufBuffer *source = new_buffer(f.device, COPY_BOTH);
  VkbufSharedBuffer *shared;
  OK(vkbuf_buffer_share(source, &shared));
  VkCommandBuffer commands = copy(engine, place_of(source), 0);
  const VkSubmitInfo batch = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                              .commandBufferCount = 1,
                              .pCommandBuffers = &commands};
  const VkCommandBufferSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO,
                                          .commandBuffer = commands};
  const VkSubmitInfo2 batch2 = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO_2,
                                .commandBufferInfoCount = 1,
                                .pCommandBufferInfos = &info};
  const VkFenceCreateInfo fence_info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkFence fence;
  REQUIRE(vkCreateFence(engine.device, &fence_info, NULL, &fence) == VK_SUCCESS);

  const char *const texts[] = {"abcd", "efgh", "ijkl"};
  for (size_t i = 0; i < 3; i++) {
    VkbufCommandEncoder *after = new_encoder(f);
    VkbufPending *read;
    VkbufPending *done;
    char text[4];
    OK(vkbuf_command_encoder_read_buffer(after, f.buffer, 0, 4, &read));
    OK(vkbuf_command_encoder_clear_buffer(after, f.buffer, 0, 4));
    const VkbufStep steps[] = {write_step(f, source, texts[i]),
                               {sizeof *steps, kind, NULL, &batch, &batch2, 1},
                               commands_of(after)};
    OK(vkbuf_queue_submit_frame(f.queue, steps, 3, fence, &done));
    OK(vkbuf_pending_wait_into(read, text, 4));
    REQUIRE(memcmp(text, texts[i], 4) == 0 && counter(f, "submits") == i + 1);
    REQUIRE(vkWaitForFences(engine.device, 1, &fence, VK_TRUE, UINT64_MAX) == VK_SUCCESS);
    REQUIRE(vkResetFences(engine.device, 1, &fence) == VK_SUCCESS);
    await(done);
    vkbuf_pending_release(read);
    vkbuf_command_buffer_release(steps[0].commands);
    vkbuf_command_buffer_release(steps[2].commands);
  }
  REQUIRE(holds(f, "................"));
  vkDestroyFence(engine.device, fence, NULL);
  vkbuf_shared_buffer_release(shared);
  vkbuf_buffer_release(source);
  stop(engine);
}

static void a_refused_frame_submits_nothing(Fixture f) {
#define SUBMIT(count) vkbuf_queue_submit_frame(f.queue, steps, count, VK_NULL_HANDLE, NULL)
  VkbufStep steps[] = {write_step(f, f.buffer, "abcd"),
                       {.struct_size = sizeof *steps},
                       {.struct_size = sizeof *steps, .kind = VKBUF_STEP_RAW}};
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 12, "wxyz", 4));
  NULL_IS_REFUSED(SUBMIT(2), "a command buffer");
  steps[1].batch_count = 1;
  steps[1].kind = 3;
  REFUSED(SUBMIT(2), "3 is no VkbufStepKind");
  steps[1].kind = VKBUF_STEP_RAW;
  NULL_IS_REFUSED(SUBMIT(2), "batches");
  steps[1].kind = VKBUF_STEP_RAW2;
  NULL_IS_REFUSED(SUBMIT(2), "batches2");
  NULL_IS_REFUSED(vkbuf_queue_submit_frame(NULL, steps, 1, VK_NULL_HANDLE, NULL), "queue");
  NULL_IS_REFUSED(vkbuf_queue_submit_frame(f.queue, NULL, 1, VK_NULL_HANDLE, NULL), "steps");

  // Those left the commands unused. A broken rule uses them up.
  steps[1].batch_count = 0;
  FAILS(SUBMIT(3), VKBUF_ERROR_VALIDATION, "Raw2");
  FAILS(SUBMIT(1), VKBUF_ERROR_VALIDATION, "already");
  REQUIRE(counter(f, "submits") == 0);
  OK(SUBMIT(0));
  REQUIRE(counter(f, "submits") == 1 && holds(f, "............wxyz"));
  vkbuf_command_buffer_release(steps[0].commands);
}

static VkbufPending *write_and_flush(Fixture f, VkbufBuffer *buffer) {
  VkbufPending *done;
  OK(vkbuf_queue_write_buffer(f.queue, buffer, 0, "abcd", 4));
  OK(vkbuf_queue_flush(f.queue, &done));
  return done;
}

static void only_work_on_a_buffer_waits_for_its_use_elsewhere(Fixture f) {
  VkSemaphore timeline = new_timeline(f.device);
  VkbufBuffer *other = new_buffer(f.device, COPY_BOTH);
  VkbufSharedBuffer *shared;
  OK(vkbuf_buffer_share(f.buffer, &shared));
  wait_for_all_work(f);
  NULL_IS_REFUSED(vkbuf_shared_buffer_used_until(shared, VK_NULL_HANDLE, 1), "a semaphore");
  NULL_IS_REFUSED(vkbuf_shared_buffer_used_until(NULL, timeline, 1), "shared");
  OK(vkbuf_shared_buffer_used_until(shared, timeline, 1));
  REQUIRE(counter(f, "submits") == 1);

  await(write_and_flush(f, other));
  VkbufPending *held = write_and_flush(f, f.buffer);
  REQUIRE(vkbuf_pending_wait(held, 20000000) == VKBUF_TIMEOUT);
  signal_timeline(f.device, timeline, 1);
  await(held);
  REQUIRE(holds(f, "abcd............"));
  vkbuf_shared_buffer_release(shared);
  vkbuf_buffer_release(other);
  drop_timeline(f, timeline);
}

typedef struct {
  VkDevice device;
  VkSemaphore semaphore;
  int drops;
} Garbage;

// The layer reports it if the semaphore is still in use, or outlives the device.
static void destroy_garbage(void *user_data) {
  Garbage *garbage = user_data;
  vkDestroySemaphore(garbage->device, garbage->semaphore, NULL);
  garbage->drops++;
}

static void count(void *calls) { ++*(int *)calls; }

static void a_late_drop_waits_for_the_next_submit_or_the_devices_end(Fixture f) {
  Garbage garbage = {raw_of(f.device).device, new_timeline(f.device), 0};
  NULL_IS_REFUSED(vkbuf_queue_drop_later(NULL, destroy_garbage, &garbage), "queue");
  NULL_IS_REFUSED(vkbuf_queue_drop_later(f.queue, NULL, &garbage), "callback");
  OK(vkbuf_queue_drop_later(f.queue, destroy_garbage, &garbage));
  OK(vkbuf_device_poll(f.device));
  VkbufPending *done;
  OK(vkbuf_queue_wait_for(f.queue, garbage.semaphore, 1, &done));
  OK(vkbuf_device_poll(f.device));
  REQUIRE(garbage.drops == 0);
  signal_timeline(f.device, garbage.semaphore, 1);
  await(done);
  REQUIRE(garbage.drops == 1);

  garbage.semaphore = new_timeline(f.device);
  OK(vkbuf_queue_drop_later(f.queue, destroy_garbage, &garbage));
  OK(vkbuf_device_destroy(f.device));
  REQUIRE(garbage.drops == 2);
  OK(vkbuf_queue_drop_later(f.queue, count, &garbage.drops));
  REQUIRE(garbage.drops == 3);
}

int main(void) {
  a_replayed_command_buffer_runs_between_vkbufs_in_one_submit(VKBUF_STEP_RAW);
  a_replayed_command_buffer_runs_between_vkbufs_in_one_submit(VKBUF_STEP_RAW2);
  run(a_refused_frame_submits_nothing);
  run(only_work_on_a_buffer_waits_for_its_use_elsewhere);
  run(a_late_drop_waits_for_the_next_submit_or_the_devices_end);
}
