// What the C++ tests share. Each file is a program that prints nothing if it passes.

#ifndef SUPPORT_HPP
#define SUPPORT_HPP

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <vkbuf.hpp>

using std::string_view_literals::operator""sv; // NOLINT(misc-unused-using-decls)

constexpr VkbufBufferUsages COPY_BOTH = VKBUF_BUFFER_USAGE_COPY_SRC | VKBUF_BUFFER_USAGE_COPY_DST;

inline void require(bool holds, const char *what, const char *file, int line) {
  if (!holds) {
    (void)std::fprintf(stderr, "%s:%d: %s\n  last error: %s\n", file, line, what,
                       vkbuf_last_error());
    std::abort();
  }
}

#define REQUIRE(...) require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

// Whether the call gave this status, with these words in its message.
inline bool fails(const vkbuf::Result<> &result, VkbufStatus status, std::string_view words) {
  return !result && result.status() == status &&
         std::string_view(result.error().what()).find(words) != words.npos;
}

// The bytes as text, where a dot stands for zero.
inline std::string text(vkbuf::Span<const std::byte> bytes) {
  std::string all(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  std::replace(all.begin(), all.end(), '\0', '.');
  return all;
}

// Counts the warnings about unfinished writes while it lives. Any other message fails the test.
struct Warnings {
  int count = 0;

  Warnings() { vkbuf_set_log_callback(VKBUF_LOG_LEVEL_WARNING, note, this); }
  Warnings(const Warnings &) = delete;
  ~Warnings() { vkbuf_set_log_callback(VKBUF_LOG_LEVEL_WARNING, nullptr, nullptr); }

  static void note(void *self, VkbufLogLevel level, const char *message) {
    REQUIRE(level == VKBUF_LOG_LEVEL_WARNING && std::strstr(message, "finish"));
    static_cast<Warnings *>(self)->count++;
  }
};

// A device, and a buffer of 16 bytes called "subject".
struct Fixture {
  vkbuf::Device device = *vkbuf::Device::create();
  vkbuf::Queue queue = device.queue();
  vkbuf::Buffer buffer =
      *device.create_buffer({.label = "subject", .size = 16, .usage = COPY_BOTH});

  std::string contents() const {
    const vkbuf::ReadBytes read = *queue.read_buffer(buffer)->wait();
    return text(read.bytes());
  }
};

// A second vkbuf device on the lender's VkDevice.
inline vkbuf::Device borrow(const vkbuf::Device &lender) {
  const VkbufRawDevice from = lender.raw();
  return *vkbuf::Device::from_raw({from.get_instance_proc_addr, from.instance, from.physical_device,
                                   from.device, from.queue, from.queue_family, from.api_version,
                                   from.features});
}

// Runs a test on a new fixture, whose device can be destroyed only if the test has let go of it.
inline void run(void (*test)(const Fixture &)) {
  const Fixture f;
  test(f);
  f.device.destroy().value();
}

#endif
