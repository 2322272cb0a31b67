// Each method reaches C with its arguments in place. It is built with exceptions off, and with volk
// in place of the loader's own functions.

#define VOLK_IMPLEMENTATION
#include <volk.h>

#include "support.hpp"
#include <csignal>
#include <sys/wait.h>
#include <unistd.h>

namespace {

static_assert(!std::is_convertible_v<VkSubmitInfo2, vkbuf::List<VkSubmitInfo>>);
static_assert(!std::is_copy_constructible_v<vkbuf::Arena> &&
              !std::is_copy_constructible_v<vkbuf::WriteView>);
static_assert(std::is_nothrow_move_constructible_v<vkbuf::SharedBuffer>);

void an_unchecked_error_is_printed_before_the_abort() {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  if (fork() == 0) {
    dup2(ends[1], STDERR_FILENO);
    vkbuf::Queue().flush().value();
    _exit(0);
  }
  int status = 0;
  std::array<char, 64> message{};
  REQUIRE(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
  REQUIRE(read(ends[0], message.data(), message.size() - 1) > 0);
  REQUIRE(message.data() == "vkbuf: flush: queue is null\n"sv);
}

void handles_are_copied_moved_and_handed_over(const Fixture &f) {
  vkbuf::Buffer first = *f.device.create_buffer_init("first", COPY_BOTH, "abc"sv);
  vkbuf::Buffer second = first;
  const vkbuf::Buffer &same = second;
  second = same;
  first = f.buffer;
  REQUIRE(first.get() == f.buffer.get() && second.size() == 3 && second.info().label == "first"sv);
  vkbuf::Buffer third(second.detach());
  REQUIRE(!second && third && f.device.memory_report().buffers == 2);
  third.release();
  REQUIRE(f.queue.flush()->wait() && f.device.poll() && f.device.memory_report().buffers == 1);
  REQUIRE(
      fails(f.queue.write_buffer(third, 0, 1U), VKBUF_ERROR_INVALID_ARGUMENT, "buffer is null"));
  first.destroy();
  REQUIRE(fails(f.queue.write_buffer(f.buffer, 0, 1U), VKBUF_ERROR_VALIDATION, "destroyed"));
}

void commands_run_in_order_and_the_finish_has_their_error(const Fixture &f) {
  const vkbuf::Buffer digits = *f.device.create_buffer_init(nullptr, COPY_BOTH, "01234567"sv);
  vkbuf::CommandEncoder first = f.device.create_command_encoder("first");
  first.push_debug_group("group");
  first.fill_buffer(f.buffer, 4, VK_WHOLE_SIZE, 0x7a7a7a7a);
  first.clear_buffer(f.buffer, 12);
  first.insert_debug_marker("marker");
  first.copy_buffer_to_buffer(digits, 4, f.buffer, 8);
  first.pop_debug_group();
  vkbuf::CommandEncoder second = f.device.create_command_encoder();
  second.write_buffer(digits, 0, "klmn"sv);
  second.copy_bytes(digits, 1, f.buffer, 13, 2);
  const vkbuf::BufferUse use{.buffer = f.buffer,
                             .size = 4,
                             .stages = VK_PIPELINE_STAGE_2_TRANSFER_BIT,
                             .access = VK_ACCESS_2_TRANSFER_WRITE_BIT,
                             .overwrites = true};
  second.record_raw(use, [raw = f.buffer.raw()](VkCommandBuffer commands) {
    vkCmdFillBuffer(commands, raw.handle, raw.offset, 4, 0x61616161);
  });
  const vkbuf::PendingRead read = *second.read_buffer(f.buffer, 8, 4);
  REQUIRE(!read.is_ready() && fails(read.wait(), VKBUF_ERROR_OPERATION, "submit"));
  REQUIRE(f.queue.submit({*first.finish(), *second.finish()}));
  const vkbuf::ReadBytes bytes = *read.wait();
  REQUIRE(text(bytes.bytes()) == "4567" && f.contents() == "aaaazzzz4567.lm.");

  vkbuf::CommandEncoder spoilt = f.device.create_command_encoder();
  spoilt.clear_buffer(f.buffer, 2, 4);
  spoilt.record_raw({}, [](VkCommandBuffer) { REQUIRE(false); });
  REQUIRE(fails(spoilt.finish(), VKBUF_ERROR_VALIDATION, "clear_buffer"));
}

void a_view_spans_its_part_of_the_mapping(const Fixture &f) {
  const vkbuf::Buffer buffer =
      *f.device.create_buffer({.size = 24,
                               .usage = VKBUF_BUFFER_USAGE_MAP_READ | VKBUF_BUFFER_USAGE_COPY_DST,
                               .mapped_at_creation = true});
  vkbuf::BufferViewMut changeable = *buffer.get_mapped_range_mut(8, 8);
  changeable.as<uint32_t>().back() = 0x61616161;
  REQUIRE(fails(buffer.unmap(), VKBUF_ERROR_OPERATION, "view"));
  changeable.release();
  REQUIRE(changeable.bytes().empty() && buffer.unmap());
  REQUIRE(buffer.map_async(VKBUF_MAP_MODE_READ, 8, 12)->wait());
  REQUIRE(fails(buffer.get_mapped_range(), VKBUF_ERROR_OPERATION, "8..20"));
  const vkbuf::BufferView view = *buffer.get_mapped_range(8);
  REQUIRE(text(view.bytes()) == "....aaaa....");
}

void only_the_finish_of_a_view_or_a_writer_writes(const Fixture &f) {
  Warnings warnings;
  {
    vkbuf::WriteView finished = *f.queue.write_buffer_with(f.buffer, 0, 4);
    const vkbuf::WriteView dropped = *f.queue.write_buffer_with(f.buffer, 4, 4);
    vkbuf::WriteView discarded = *f.queue.write_buffer_with(f.buffer, 8, 4);
    finished.as<char>()[0] = dropped.as<char>()[1] = discarded.as<char>()[2] = 'v';
    discarded.discard();
    REQUIRE(finished.finish() && finished.bytes().empty() && f.contents() == "v...............");
    REQUIRE(warnings.count == 0);
  }
  REQUIRE(warnings.count == 1 && f.contents() == "v...............");
  REQUIRE(fails(f.queue.write_buffer_with(f.buffer, 16, 4), VKBUF_ERROR_VALIDATION, "16..20"));

  vkbuf::BufferWriter writer = *f.queue.writer(f.buffer);
  REQUIRE(writer.write(0, "abcd"sv) && writer.finish() && !writer);
  writer = *f.queue.writer(f.buffer);
  REQUIRE(writer.write(8, "efgh"sv));
  writer = *f.queue.writer(f.buffer);
  REQUIRE(writer.write(12, "ijkl"sv));
  writer.discard();
  REQUIRE(warnings.count == 2 && f.contents() == "abcd............");
}

void an_uploader_sends_at_its_flush(const Fixture &f) {
  REQUIRE(fails(f.device.create_uploader({.label = "tiny", .budget = 1}), VKBUF_ERROR_VALIDATION,
                "tiny"));
  vkbuf::Uploader uploader = *f.device.create_uploader();
  vkbuf::WriteView view = *uploader.write_buffer_with(f.buffer, 4, 4);
  view.as<char>()[1] = 'e';
  REQUIRE(uploader.write_buffer(f.buffer, 0, "abcd"sv) && view.finish());
  VkDeviceSize staged = 0;
  REQUIRE(uploader.record_raw(
      "abc"sv, 12, [&](VkCommandBuffer, vkbuf::RawBuffer source) { staged = source.size; }));
  REQUIRE(staged == 3 && uploader.queue_family() == f.device.raw().queue_family);
  REQUIRE(f.contents() == "................" && uploader.flush()->wait());
  REQUIRE(f.contents() == "abcd.e..........");
}

void an_arena_has_room_again_after_each_way_to_recycle(const Fixture &f) {
  vkbuf::Arena arena = *f.device.create_arena({.label = "frame",
                                               .block_size = 256,
                                               .budget = 256,
                                               .location = VKBUF_LOCATION_DEVICE_MAPPED});
  const vkbuf::Submission done = *f.queue.flush();
  arena.recycle({});
  for (int way = 0; way < 3; way++) {
    REQUIRE(arena.push(way)->descriptor().buffer == arena.handle());
    const vkbuf::ArenaSlice slice = *arena.alloc(240, 12);
    REQUIRE(slice.raw().offset == 12 && slice.as<uint32_t>().size() == 60);
    vkbuf::ArenaFrame frame = arena.end_frame();
    REQUIRE(fails(arena.alloc(240, 12), VKBUF_ERROR_WOULD_BLOCK, "frame"));
    if (way == 0) {
      arena.recycle(std::move(frame));
    } else if (way == 1) {
      arena.recycle_with(std::move(frame), done);
    } else {
      arena.recycle_after(std::move(frame), done.semaphore(), done.value());
    }
  }
  REQUIRE(arena.alloc(256, 1));
}

void a_share_has_a_pointer_and_gives_its_buffer_back(const Fixture &f) {
  vkbuf::SharedBuffer shared =
      *f.device
           .create_buffer({.size = 4,
                           .usage = COPY_BOTH,
                           .location = VKBUF_LOCATION_HOST,
                           .other_queue_families = {f.device.raw().queue_family}})
           ->share();
  *static_cast<char *>(shared.host_pointer()) = 'a';
  REQUIRE(shared.raw().offset == 0 && shared.raw().handle == shared.buffer().raw().handle);
  const vkbuf::Submission done = *f.queue.submit_raw({});
  REQUIRE(
      fails(shared.release_after(VK_NULL_HANDLE, 1), VKBUF_ERROR_INVALID_ARGUMENT, "semaphore"));
  const vkbuf::Buffer buffer = *shared.release_after(done.semaphore(), done.value());
  const vkbuf::ReadBytes read = *f.queue.read_buffer(buffer, 0, 2)->wait();
  REQUIRE(!shared && text(read.bytes()) == "a.");
  shared = *f.buffer.share();
  REQUIRE(f.queue.flush());
  shared.release();
  REQUIRE(!shared && !shared.buffer());
}

void a_raw_buffer_is_sliced(const Fixture &f) {
  const vkbuf::RawBuffer whole = f.buffer.raw();
  const vkbuf::RawBuffer part = *whole.slice(4)->slice(2, 3);
  REQUIRE(part.handle == whole.handle && part.offset == whole.offset + 6 && part.size == 3);
  REQUIRE(part.device_address == (whole.device_address ? whole.device_address + 6 : 0));
  REQUIRE(fails(part.slice(0, 4), VKBUF_ERROR_VALIDATION, "0..4"));
}

void a_ready_function_runs_once_and_is_then_destroyed(const Fixture &f) {
  const auto seen = std::make_shared<std::vector<VkbufStatus>>();
  const auto note = [seen](const vkbuf::Result<> &result) { seen->push_back(result.status()); };
  const vkbuf::Submission done = *f.queue.flush();
  REQUIRE(done.wait_timeout(std::chrono::minutes(1)) && done.is_ready() && done.on_ready(note));
  REQUIRE(fails(done.on_ready(note), VKBUF_ERROR_OPERATION, "already"));
  vkbuf::CommandEncoder encoder = f.device.create_command_encoder();
  const vkbuf::PendingRead read = *encoder.read_buffer(f.buffer);
  REQUIRE(read.on_ready(note) &&
          fails(read.wait_timeout(std::chrono::seconds(-1)), VKBUF_TIMEOUT, "time"));
  encoder.release();
  REQUIRE(*seen == std::vector{VKBUF_SUCCESS, VKBUF_ERROR_ABORT} && seen.use_count() == 2);
}

void a_late_drop_destroys_a_value_and_calls_a_function(const Fixture &f) {
  const auto calls = std::make_shared<int>();
  f.queue.drop_later(calls);
  f.queue.drop_later([calls] { ++*calls; });
  REQUIRE(f.device.poll() && calls.use_count() == 3 && *calls == 0);
  REQUIRE(f.queue.flush()->wait() && calls.use_count() == 1 && *calls == 1);
}

void a_device_takes_its_options_and_reports_on_itself() {
  REQUIRE(fails(vkbuf::Device::create({.adapter = "abacus"}), VKBUF_ERROR_UNSUPPORTED, "abacus"));
  const Fixture f{*vkbuf::Device::create({.max_buffer_size = 1 << 27,
                                          .staging_budget = 1024,
                                          .slabs = false,
                                          .memory_budget = 1 << 28,
                                          .kept_memory = 0})};
  REQUIRE(f.device.limits().max_buffer_size == 1 << 27 && f.device.limits().staging_budget == 1024);
  REQUIRE(f.device.create_buffer({.size = 16, .usage = COPY_BOTH})->raw().handle !=
          f.buffer.raw().handle);
  REQUIRE(f.device.create_buffer({.size = 100 << 20, .usage = COPY_BOTH}) &&
          f.queue.flush()->wait());
  REQUIRE(f.device.memory_report().kept_bytes == 0);
  REQUIRE(
      fails(f.device.reserve(VKBUF_LOCATION_HOST, 1 << 29), VKBUF_ERROR_OUT_OF_MEMORY, "reserve"));
  REQUIRE(f.device.reserve(VKBUF_LOCATION_HOST, 1 << 24) &&
          f.device.memory_report().kept_bytes > 0);
  f.device.trim();
  REQUIRE(f.device.memory_report().kept_bytes == 0 && *f.device.counter("buffers_created") == 3);
  REQUIRE(f.device.heaps().at(f.buffer.info().heap).allocated_bytes > 0);

  const auto adapters = *vkbuf::Device::adapters();
  REQUIRE(std::any_of(adapters.begin(), adapters.end(), [&](const vkbuf::AdapterInfo &adapter) {
    return adapter.name == f.device.info().name;
  }));
  REQUIRE(f.device.destroy() && f.device.lost_reason() == VKBUF_LOST_REASON_DESTROYED);
  REQUIRE(f.device.take_validation_messages().empty());
}

void the_counters_are_listed(const Fixture &f) {
  REQUIRE(f.queue.write_buffer(f.buffer, 0, "abcdefghijkl"sv) && f.queue.flush()->wait());
  uint64_t written = 0;
  for (const auto &[name, value] : f.device.counters()) {
    REQUIRE(value == *f.device.counter(name.c_str()));
    written += name == "bytes_written" ? value : 0;
  }
  REQUIRE(written == 12);
}

struct CountingLock {
  int locks = 0;
  int unlocks = 0;
  void lock() { locks++; }
  void unlock() { unlocks++; }
};

void a_loan_uses_the_engines_locks_and_ends_once(const Fixture &lender) {
  const VkbufRawDevice from = lender.device.raw();
  CountingLock main;
  CountingLock transfer;
  int releases = 0;
  vkbuf::RawDevice raw{.get_instance_proc_addr = vkGetInstanceProcAddr,
                       .instance = from.instance,
                       .physical_device = from.physical_device,
                       .device = from.device,
                       .queue = from.queue,
                       .queue_family = from.queue_family,
                       .api_version = from.api_version,
                       .queue_lock = main,
                       .release = [&] { releases++; }};
  REQUIRE(fails(vkbuf::Device::from_raw(raw), VKBUF_ERROR_UNSUPPORTED, "imeline"));
  raw.features = from.features;
  // Nothing is uploaded, so any address can stand for a second queue.
  raw.transfer_queue = reinterpret_cast<VkQueue>(&transfer);
  raw.transfer_queue_family = from.queue_family;
  raw.transfer_queue_lock = transfer;
  const Fixture f{*vkbuf::Device::from_raw(raw)};
  REQUIRE(f.device.with_queue_lock([&] { return main.locks - main.unlocks; }) == 1);
  REQUIRE(f.device.with_transfer_queue_lock([&] { return transfer.locks - transfer.unlocks; }) ==
          1);
  REQUIRE(f.queue.submit_raw({})->wait() && main.unlocks == 2 && transfer.unlocks == 1);
  REQUIRE(releases == 0 && f.device.destroy() && releases == 1);
}

// The functions come from the loader, so they serve every device.
void load_vulkan(const Fixture &f) {
  REQUIRE(volkInitialize() == VK_SUCCESS);
  volkLoadInstance(f.device.raw().instance);
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the linter takes exceptions to be on.
int main() {
  an_unchecked_error_is_printed_before_the_abort();
  const Fixture first;
  load_vulkan(first);
  run(handles_are_copied_moved_and_handed_over);
  run(commands_run_in_order_and_the_finish_has_their_error);
  run(a_view_spans_its_part_of_the_mapping);
  run(only_the_finish_of_a_view_or_a_writer_writes);
  run(an_uploader_sends_at_its_flush);
  run(an_arena_has_room_again_after_each_way_to_recycle);
  run(a_share_has_a_pointer_and_gives_its_buffer_back);
  run(a_raw_buffer_is_sliced);
  run(a_ready_function_runs_once_and_is_then_destroyed);
  run(a_late_drop_destroys_a_value_and_calls_a_function);
  a_device_takes_its_options_and_reports_on_itself();
  run(the_counters_are_listed);
  run(a_loan_uses_the_engines_locks_and_ends_once);
}
