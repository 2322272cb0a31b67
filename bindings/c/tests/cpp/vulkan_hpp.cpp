// Vulkan-Hpp's handles, flags and batches, in every place that takes one of Vulkan's.

#include <vulkan/vulkan.hpp>

#include "support.hpp"
#include <mutex>
#include <thread>

namespace {

static_assert(!std::is_convertible_v<vk::Semaphore, vkbuf::Native<VkFence>>);
static_assert(!std::is_convertible_v<vk::SubmitInfo2, vkbuf::List<VkSubmitInfo>>);
static_assert(!std::is_convertible_v<vk::Buffer, vkbuf::Data>);
static_assert(!std::is_convertible_v<std::vector<vk::ArrayProxy<float>>, vkbuf::Data>);
static_assert(std::is_convertible_v<vk::TransformMatrixKHR, vkbuf::Data>);
static_assert(std::is_convertible_v<vk::AccelerationStructureInstanceKHR, vkbuf::Data>);

constexpr auto TRANSFER = vk::PipelineStageFlagBits2::eTransfer;
constexpr auto WRITE = vk::AccessFlagBits2::eTransferWrite;

vk::UniqueSemaphore new_timeline(vk::Device device) {
  const vk::SemaphoreTypeCreateInfo type(vk::SemaphoreType::eTimeline);
  return device.createSemaphoreUnique(vk::SemaphoreCreateInfo().setPNext(&type));
}

void an_adopted_device_takes_both_kinds_of_batch(const Fixture &lender) {
  const VkbufRawDevice from = lender.device.raw();
  const vk::Device device(from.device);
  std::mutex mutex;
  const Fixture f{
      *vkbuf::Device::from_raw({.get_instance_proc_addr = vkGetInstanceProcAddr,
                                .instance = vk::Instance(from.instance),
                                .physical_device = vk::PhysicalDevice(from.physical_device),
                                .device = device,
                                .queue = vk::Queue(from.queue),
                                .queue_family = from.queue_family,
                                .api_version = from.api_version,
                                .features = from.features,
                                .queue_lock = mutex})};
  const auto pool = device.createCommandPoolUnique({{}, from.queue_family});
  const auto fence = device.createFenceUnique({});
  const auto timeline = new_timeline(device);
  const auto lists = device.allocateCommandBuffers({*pool, vk::CommandBufferLevel::ePrimary, 3});

  vkbuf::SharedBuffer shared = *f.buffer.share_with({.stages = TRANSFER, .access = WRITE});
  vkbuf::Arena arena =
      *f.device.create_arena({.extra_usage = vk::BufferUsageFlagBits::eUniformTexelBuffer});
  for (size_t i = 0; i < lists.size(); i++) {
    const vkbuf::ArenaSlice slice = *arena.alloc(3, 4);
    std::fill_n(slice.as<char>().begin(), 3, static_cast<char>('a' + i));
    const vk::BufferCopy region(slice.raw().offset, shared.raw().offset + 4 * i, 3);
    lists[i].begin(vk::CommandBufferBeginInfo());
    lists[i].copyBuffer(slice.raw().handle, shared.raw().handle, region);
    lists[i].end();
  }
  vkbuf::ArenaFrame frame = arena.end_frame();
  const std::vector batches{vk::SubmitInfo({}, {}, lists[0]), vk::SubmitInfo({}, {}, lists[1])};
  const vk::CommandBufferSubmitInfo last(lists[2]);
  const vk::SemaphoreSubmitInfo signal(*timeline, 1, vk::PipelineStageFlagBits2::eAllCommands);
  REQUIRE(f.queue.submit_raw(batches));
  REQUIRE(f.queue.submit_raw2(vk::SubmitInfo2({}, {}, last, signal), *fence));
  arena.recycle_after(std::move(frame), *timeline, 1);
  REQUIRE(device.waitForFences(*fence, VK_TRUE, UINT64_MAX) == vk::Result::eSuccess);
  REQUIRE(f.contents() == "aaa.bbb.ccc....." && shared.release_after(*timeline, 1));
  arena.release();
  REQUIRE(f.device.destroy());
}

void a_recording_waits_and_signals(const Fixture &f) {
  const vk::Device device(f.device.raw().device);
  const auto timeline = new_timeline(device);
  const auto fence = device.createFenceUnique({});
  vkbuf::CommandEncoder encoder = f.device.create_command_encoder();
  encoder.record_raw(
      {{.buffer = f.buffer, .offset = 12, .stages = TRANSFER, .access = vk::AccessFlags2(WRITE)}},
      [raw = f.buffer.raw()](vk::CommandBuffer commands) {
        commands.fillBuffer(raw.handle, raw.offset + 12, 4, 0x61616161);
      });
  const vkbuf::SubmitOptions options{
      .waits = {{*timeline, 1}}, .signals = {{*timeline, 2}}, .fence = *fence};
  const vkbuf::Submission done = *f.queue.submit_with(*encoder.finish(), options);
  const vkbuf::Submission later = *f.queue.wait_for(*timeline, 3);
  REQUIRE(done.wait_timeout(std::chrono::milliseconds(1)).status() == VKBUF_TIMEOUT);
  device.signalSemaphore({*timeline, 1});
  REQUIRE(device.waitForFences(*fence, VK_TRUE, UINT64_MAX) == vk::Result::eSuccess);
  const vk::SemaphoreWaitInfo signalled({}, *timeline, options.signals[0].value);
  REQUIRE(device.waitSemaphores(signalled, UINT64_MAX) == vk::Result::eSuccess &&
          !later.is_ready());
  device.signalSemaphore({*timeline, 3});
  REQUIRE(f.contents() == "............aaaa");
}

static_assert(!std::is_convertible_v<vk::CommandBuffer, vkbuf::Step>);

// Each frame writes a word, has the engine copy it twice over, and reads all three.
void a_frame_takes_its_steps_in_braces_or_in_a_vector(const Fixture &f) {
  const vk::Device device(f.device.raw().device);
  const auto pool = device.createCommandPoolUnique({{}, f.device.raw().queue_family});
  const auto fence = device.createFenceUnique({});
  const auto lists = device.allocateCommandBuffers({*pool, vk::CommandBufferLevel::ePrimary, 2});
  const vkbuf::SharedBuffer shared = *f.buffer.share();
  const vkbuf::RawBuffer raw = shared.raw();
  for (size_t i = 0; i < lists.size(); i++) {
    lists[i].begin(vk::CommandBufferBeginInfo());
    lists[i].copyBuffer(raw.handle, raw.handle,
                        vk::BufferCopy(raw.offset, raw.offset + 4 * i + 4, 4));
    lists[i].end();
  }
  const auto write = [&](std::string_view word) {
    vkbuf::CommandEncoder encoder = f.device.create_command_encoder();
    encoder.write_buffer(f.buffer, 0, word);
    return *encoder.finish();
  };
  vkbuf::PendingRead result;
  const auto read = [&] {
    vkbuf::CommandEncoder encoder = f.device.create_command_encoder();
    result = *encoder.read_buffer(f.buffer, 0, 12);
    return *encoder.finish();
  };
  std::string back(12, '-');

  const std::vector batches{vk::SubmitInfo({}, {}, lists[0]), vk::SubmitInfo({}, {}, lists[1])};
  REQUIRE(f.queue.submit_frame({write("abcd"), batches, read()}, *fence));
  REQUIRE(result.wait_into(back) && back == "abcdabcdabcd");
  REQUIRE(device.waitForFences(*fence, VK_TRUE, UINT64_MAX) == vk::Result::eSuccess);

  const vk::CommandBufferSubmitInfo second(lists[1]);
  std::vector<vkbuf::Step> steps;
  steps.emplace_back(write("efgh"));
  steps.emplace_back(vk::SubmitInfo2({}, {}, second));
  steps.emplace_back(read());
  REQUIRE(f.queue.submit_frame(steps)->wait() && result.wait_into(back) && back == "efghabcdefgh");

  REQUIRE(fails(f.queue.submit_frame(steps), VKBUF_ERROR_VALIDATION, "already"));
  REQUIRE(fails(f.queue.submit_frame({batches, steps[1]}), VKBUF_ERROR_VALIDATION, "Raw2"));
  REQUIRE(
      fails(f.queue.submit_frame({vkbuf::CommandBuffer()}), VKBUF_ERROR_INVALID_ARGUMENT, "null"));
  REQUIRE(*f.device.counter("submits") == 2);
}

// The layer reports it if the semaphore is destroyed too early, or never.
void a_semaphore_holds_a_buffer_and_is_then_dropped(const Fixture &f) {
  const vk::Device device(f.device.raw().device);
  vk::UniqueSemaphore timeline = new_timeline(device);
  const vkbuf::SharedBuffer shared = *f.buffer.share();
  REQUIRE(f.queue.submit_frame({})->wait() && shared.used_until(*timeline, 1));
  REQUIRE(fails(shared.used_until(vk::Semaphore(), 1), VKBUF_ERROR_INVALID_ARGUMENT, "semaphore"));
  REQUIRE(f.queue.write_buffer(f.buffer, 0, "abcd"sv));
  REQUIRE(f.queue.flush()->wait_timeout(std::chrono::milliseconds(20)).status() == VKBUF_TIMEOUT);
  device.signalSemaphore({*timeline, 1});
  f.queue.drop_later(std::move(timeline));
  REQUIRE(f.contents() == "abcd............");
}

void the_longest_timeouts_have_no_end(const Fixture &f) {
  const vk::Device device(f.device.raw().device);
  const auto timeline = new_timeline(device);
  for (uint64_t value = 1; value <= 2; value++) {
    const vkbuf::Submission done = *f.queue.wait_for(*timeline, value);
    REQUIRE(done.wait_timeout(1000).status() == VKBUF_TIMEOUT);
    std::thread later([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      device.signalSemaphore({*timeline, value});
    });
    REQUIRE(value == 1 ? done.wait_timeout(UINT64_MAX)
                       : done.wait_timeout(std::chrono::hours::max()));
    later.join();
  }
}

// Another vkbuf device owns the VkBuffer.
void an_import_is_released_only_if_it_succeeds(const Fixture &owner) {
  const vkbuf::Device device = borrow(owner.device);
  const vkbuf::SharedBuffer shared =
      *owner.device
           .create_buffer({.size = 512,
                           .usage = COPY_BOTH,
                           .extra_usage = vk::BufferUsageFlagBits::eUniformTexelBuffer})
           ->share();
  REQUIRE(owner.queue.write_buffer(shared.buffer(), 256, "abcd"sv) && owner.queue.flush()->wait());

  int releases = 0;
  vkbuf::ImportOptions options{.handle = vk::Buffer(shared.raw().handle),
                               .offset = 4,
                               .vulkan_usage = vk::BufferUsageFlagBits::eTransferSrc |
                                               vk::BufferUsageFlagBits::eTransferDst,
                               .release = [&] { releases++; }};
  REQUIRE(fails(device.import_buffer({.size = 8, .usage = COPY_BOTH}, options),
                VKBUF_ERROR_VALIDATION, "256"));
  options.offset = 256;
  const Fixture f{device, device.queue(),
                  *device.import_buffer({.size = 8, .usage = COPY_BOTH}, options)};
  REQUIRE(f.contents() == "abcd...." && releases == 0 && device.destroy() && releases == 1);
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception here should end the test.
int main() {
  run(an_adopted_device_takes_both_kinds_of_batch);
  run(a_recording_waits_and_signals);
  run(a_frame_takes_its_steps_in_braces_or_in_a_vector);
  run(a_semaphore_holds_a_buffer_and_is_then_dropped);
  run(the_longest_timeouts_have_no_end);
  run(an_import_is_released_only_if_it_succeeds);
}
