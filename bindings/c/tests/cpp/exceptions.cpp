// Errors as exceptions, and exceptions that pass through vkbuf's calls and handles.

#include "support.hpp"

namespace {

struct Thrown {};

template <class Function> bool throws(Function work) {
  try {
    (void)work();
  } catch (const Thrown &) {
    return true;
  }
  return false;
}

void value_throws_the_error_that_its_result_kept(const Fixture &f) {
  const vkbuf::Result<vkbuf::PendingRead> read = f.queue.read_buffer(f.buffer, 8, 16);
  REQUIRE(!vkbuf::Queue().flush());
  try {
    REQUIRE(!read->is_ready() && false);
  } catch (const vkbuf::Error &error) {
    REQUIRE(error.status() == VKBUF_ERROR_VALIDATION && error.vk_result() == VK_SUCCESS);
    REQUIRE(error.what() ==
            "read_buffer: bytes 8..24 run past the end of \"subject\" (16 bytes)"sv);
  }
  try {
    REQUIRE(vkbuf::Buffer().size() && false);
  } catch (const std::exception &error) {
    REQUIRE(error.what() == "get_info: buffer is null"sv);
  }
}

void a_late_drop_on_an_empty_queue_throws_and_calls_nothing() {
  const auto calls = std::make_shared<int>();
  try {
    vkbuf::Queue().drop_later([calls] { ++*calls; });
    REQUIRE(false);
  } catch (const vkbuf::Error &error) {
    REQUIRE(error.what() == "drop_later: queue is null"sv && calls.use_count() == 1 && *calls == 0);
  }
}

void an_exception_under_the_queues_lock_releases_it(const Fixture &f) {
  REQUIRE(throws([&] { f.device.with_queue_lock([] { throw Thrown(); }); }));
  REQUIRE(throws([&] { return f.device.with_queue_lock([]() -> int { throw Thrown(); }); }));
  REQUIRE(throws([&] { f.device.with_transfer_queue_lock([] { throw Thrown(); }); }));
  REQUIRE(f.contents() == "................");
}

void an_exception_in_a_recording_drops_the_encoder(const Fixture &f) {
  vkbuf::CommandEncoder encoder = f.device.create_command_encoder();
  const vkbuf::PendingRead read = *encoder.read_buffer(f.buffer);
  REQUIRE(throws([&] { encoder.record_raw({}, [](VkCommandBuffer) { throw Thrown(); }); }));
  REQUIRE(!encoder.finish() && fails(read.wait(), VKBUF_ERROR_ABORT, "subject"));
}

void an_exception_in_an_upload_drops_those_commands_alone(const Fixture &f) {
  vkbuf::Uploader uploader = *f.device.create_uploader();
  const auto spoil = [raw = f.buffer.raw()](VkCommandBuffer commands, vkbuf::RawBuffer) {
    vkCmdFillBuffer(commands, raw.handle, raw.offset, 4, 0x78787878);
    throw Thrown();
  };
  REQUIRE(uploader.write_buffer(f.buffer, 0, "abcd"sv));
  REQUIRE(throws([&] { return uploader.record_raw("efgh"sv, 4, spoil); }));
  REQUIRE(uploader.flush() && f.contents() == "abcd............");
}

void an_exception_ends_a_view_and_a_writer_unwritten(const Fixture &f) {
  Warnings warnings;
  REQUIRE(f.queue.write_buffer(f.buffer, 0, "abcdefghijklmnop"sv));
  REQUIRE(throws([&] {
    const vkbuf::WriteView view = *f.queue.write_buffer_with(f.buffer, 0, 4);
    vkbuf::BufferWriter writer = *f.queue.writer(f.buffer);
    REQUIRE(writer.write(4, 0U));
    throw Thrown();
  }));
  REQUIRE(warnings.count == 2 && f.contents() == "abcdefghijklmnop");
}

// An uploader with a write of `letters`, and commands that put "xxxx" in `image`. That stands for
// what the engine owns, so it is none of the uploader's device's memory.
vkbuf::Uploader uploader_of(const Fixture &f, const vkbuf::SharedBuffer &image, VkDeviceSize offset,
                            std::string_view letters) {
  const vkbuf::RawBuffer raw = image.raw();
  vkbuf::Uploader uploader = *f.device.create_uploader();
  REQUIRE(uploader.record_raw(letters, 4, [&](VkCommandBuffer commands, vkbuf::RawBuffer) {
    vkCmdFillBuffer(commands, raw.handle, raw.offset + offset, 4, 0x78787878);
  }));
  REQUIRE(uploader.write_buffer(f.buffer, offset, letters));
  return uploader;
}

// Makes an upload of its own while an exception is passing.
struct Cleanup {
  const Fixture &f;
  const vkbuf::SharedBuffer &image;
  // NOLINTNEXTLINE(bugprone-exception-escape): an error here should end the test.
  ~Cleanup() { uploader_of(f, image, 12, "done"); }
};

void an_exception_drops_an_uploaders_commands_and_delivers_its_writes(const Fixture &engine) {
  const vkbuf::SharedBuffer image = *engine.buffer.share();
  REQUIRE(engine.queue.flush()->wait());
  const Fixture f{borrow(engine.device)};
  REQUIRE(throws([&] {
    const Cleanup cleanup{f, image};
    const vkbuf::Uploader unsent = uploader_of(f, image, 0, "abcd");
    const vkbuf::Uploader empty;
    vkbuf::Uploader flushed = uploader_of(f, image, 4, "efgh");
    REQUIRE(flushed.flush() && flushed.write_buffer(f.buffer, 8, "ijkl"sv));
    throw Thrown();
  }));
  REQUIRE(f.contents() == "abcdefghijkldone" && f.device.destroy());
  REQUIRE(engine.contents() == "....xxxx....xxxx");
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception here should end the test.
int main() {
  run(value_throws_the_error_that_its_result_kept);
  a_late_drop_on_an_empty_queue_throws_and_calls_nothing();
  run(an_exception_under_the_queues_lock_releases_it);
  run(an_exception_in_a_recording_drops_the_encoder);
  run(an_exception_in_an_upload_drops_those_commands_alone);
  run(an_exception_ends_a_view_and_a_writer_unwritten);
  run(an_exception_drops_an_uploaders_commands_and_delivers_its_writes);
}
