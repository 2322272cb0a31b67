// What each call takes as data, and what must not compile because it would upload an address.

#include "support.hpp"
#include <atomic>
#include <deque>
#include <functional>
#include <list>

using std::declval;
using vkbuf::detail::compiles;
using Floats = std::vector<float>;
const vkbuf::Buffer &some_buffer();
using Record = void (*)(VkCommandBuffer, vkbuf::RawBuffer);

#define CALL(Name, Class, method, ...)                                                             \
  template <class T> using Name = decltype(declval<vkbuf::Class &>().method(__VA_ARGS__))
CALL(Init, Device, create_buffer_init, "", 0, declval<T &>());
CALL(Write, Queue, write_buffer, some_buffer(), 0, declval<T &>());
CALL(TryWrite, Queue, try_write_buffer, some_buffer(), 0, declval<T &>());
CALL(WriteBytes, Queue, write_bytes, some_buffer(), 0, declval<T &>());
CALL(Add, BufferWriter, write, 0, declval<T &>());
CALL(Encode, CommandEncoder, write_buffer, some_buffer(), 0, declval<T &>());
CALL(Push, Arena, push, declval<T &>());
CALL(Upload, Uploader, write_buffer, some_buffer(), 0, declval<T &>());
CALL(UploadRaw, Uploader, record_raw, declval<T &>(), 4, Record());
CALL(ReadInto, Queue, read_buffer_into, some_buffer(), 0, declval<T &>());

template <class T>
constexpr int writes_taking = compiles<Init, T> + compiles<Write, T> + compiles<TryWrite, T> +
                              compiles<WriteBytes, T> + compiles<Add, T> + compiles<Encode, T> +
                              compiles<Push, T> + compiles<Upload, T> + compiles<UploadRaw, T>;

// Each holds for a T alone, and for ranges of it.
template <class T>
constexpr bool taken = writes_taking<T> == 9 && writes_taking<std::vector<T>> == 9 &&
                       writes_taking<T[2][2]> == 9 && compiles<ReadInto, std::array<T, 2>>;
template <class T>
constexpr bool refused_as_element =
    writes_taking<std::array<T, 2>> == 0 && writes_taking<T[2][2]> == 0 &&
    writes_taking<std::vector<std::array<T, 2>>> == 0 && !compiles<ReadInto, std::array<T, 2>>;
template <class T>
constexpr bool refused = writes_taking<T> == 0 && !compiles<ReadInto, T> && refused_as_element<T>;

// A vector as maths libraries have it, with members that a pointer or a view has too.
struct Vector {
  float x, y, z;
  Vector operator*(float factor) const;
  operator const float *() const;
  const float *data() const;
  size_t size() const;
};
struct Row {
  double cells[2];
  double *data();
  const double *data() const;
  double *begin();
  const double *begin() const;
  double *end();
  const double *end() const;
  size_t size() const;
};
struct Addresses {
  VkDeviceAddress vertices, indices;
};
static_assert(taken<float> && taken<std::byte> && taken<VkFormat> && taken<Addresses>);
static_assert(taken<Vector> && taken<Row> && taken<std::array<uint64_t, 2>>);
static_assert(taken<VkDrawIndirectCommand>);

struct Blob {
  const void *start;
  size_t length;
  const void *data() const;
  size_t size() const;
};
struct Handle {
  float *pointer;
  operator float *() const;
};
struct Borrowed {
  const Floats &floats;
};
inline auto closure_over(Floats &floats) {
  return [&floats] { return floats.size(); };
}
static_assert(refused<const float *> && refused<void *> && refused<std::nullptr_t>);
static_assert(refused<float Vector::*> && refused<Record>);
static_assert(refused<Floats::iterator> && refused<Floats::const_iterator>);
static_assert(refused<Floats::reverse_iterator> && refused<std::move_iterator<float *>>);
static_assert(refused<std::list<float>::iterator> && refused<std::back_insert_iterator<Floats>>);
static_assert(refused<decltype(std::cref(declval<Floats &>()))>);
static_assert(refused<std::reference_wrapper<float>> && refused<std::atomic<float *>>);
static_assert(refused<std::unique_ptr<float>> && refused<std::optional<float>>);
static_assert(refused<Blob> && refused<Handle> && refused<Borrowed>);
static_assert(refused<decltype(closure_over(declval<Floats &>()))>);
static_assert(refused<vkbuf::ArenaSlice> && refused<vkbuf::RawBuffer> && refused<vkbuf::Buffer>);
static_assert(refused<std::deque<float>> && refused<std::vector<bool>>);

// A view is its elements, so it cannot be an element itself.
template <class View> constexpr bool is_view = writes_taking<View> == 9 && refused_as_element<View>;
static_assert(is_view<std::string_view> && is_view<std::initializer_list<float>>);
static_assert(is_view<vkbuf::Span<float>> && is_view<vkbuf::Data> && is_view<std::string>);
static_assert(!compiles<ReadInto, const Floats> && !compiles<ReadInto, std::string_view>);

// In braces, a count of floats would pass for a size in bytes.
static_assert(!std::is_constructible_v<vkbuf::Data, const float *, size_t>);

#if __cplusplus >= 202002L
static_assert(std::is_same_v<decltype(declval<vkbuf::WriteView &>().as<int>()), std::span<int>>);
static_assert(is_view<std::span<float, 2>>);
static_assert(refused<std::atomic_ref<float>> && refused<std::counted_iterator<float *>>);
#endif

namespace {

void data_is_an_object_or_a_range(const Fixture &f) {
  const struct { char first, second; } object{'a', 'b'};
  const std::vector<uint16_t> halves{0x6363, 0x6464, 0x6565};
  const char square[2][2] = {{'g', 'h'}, {'i', 'j'}};
  REQUIRE(f.queue.write_bytes(f.buffer, 1, object));
  REQUIRE(f.queue.write_buffer(f.buffer, 4, vkbuf::Span<const uint16_t>(halves).first(2)));
  REQUIRE(f.queue.write_buffer(f.buffer, 8, square));
  REQUIRE(f.queue.try_write_buffer(f.buffer, 12, 0x66666666U));
  REQUIRE(fails(f.queue.write_buffer(f.buffer, 0, halves), VKBUF_ERROR_OPERATION, "6"));
  REQUIRE(f.contents() == ".ab.ccddghijffff");
  std::array<uint16_t, 2> back{};
  REQUIRE(f.queue.read_buffer_into(f.buffer, 4, back) && back[0] == 0x6363 && back[1] == 0x6464);
}

void every_call_takes_a_pointer_and_a_size(const Fixture &f) {
  const void *const letters = "abcdefgh";
  const vkbuf::Buffer buffer = *f.device.create_buffer_init(nullptr, COPY_BOTH, letters, 7);
  std::string back(8, '-');
  REQUIRE(buffer.size() == 7 &&
          f.queue.read_buffer_into(buffer, 1, static_cast<void *>(back.data()), 5));
  REQUIRE(back == "bcdef---");

  REQUIRE(f.queue.write_buffer(f.buffer, 12, letters, 4) &&
          f.queue.write_bytes(f.buffer, 9, letters, 2));
  REQUIRE(f.queue.write_bytes(f.buffer, 5, {letters, 1}) &&
          f.queue.try_write_buffer(f.buffer, 0, letters, 4));
  REQUIRE(f.contents() == "abcd.a...ab.abcd");

  vkbuf::BufferWriter writer = *f.queue.writer(f.buffer);
  vkbuf::Uploader uploader = *f.device.create_uploader();
  vkbuf::CommandEncoder encoder = f.device.create_command_encoder();
  encoder.write_buffer(f.buffer, 0, "ijkl....", 4);
  REQUIRE(writer.write(8, "qrst....", 4) && writer.finish());
  REQUIRE(uploader.write_buffer(f.buffer, 4, "mnop....", 4));
  VkDeviceSize staged = 0;
  REQUIRE(uploader.record_raw(
      letters, 3, 4, [&](VkCommandBuffer, vkbuf::RawBuffer source) { staged = source.size; }));
  REQUIRE(staged == 3 && uploader.flush() && f.queue.submit(*encoder.finish()));
  REQUIRE(f.contents() == "ijklmnopqrstabcd" &&
          f.device.create_arena()->push(letters, 6)->size == 6);
}

void bytes_go_at_any_alignment_by_every_way(const Fixture &f) {
  vkbuf::Uploader uploader = *f.device.create_uploader();
  vkbuf::CommandEncoder encoder = f.device.create_command_encoder();
  vkbuf::WriteView view = *f.queue.write_buffer_with(f.buffer, 13, 1);
  view.as<char>()[0] = 'v';
  encoder.write_bytes(f.buffer, 1, "ab"sv);
  encoder.write_bytes(f.buffer, 4, "c...", 1);
  REQUIRE(uploader.write_bytes(f.buffer, 7, "de"sv) &&
          uploader.write_bytes(f.buffer, 10, "f...", 1));
  REQUIRE(fails(uploader.write_bytes(f.buffer, 15, "ab"sv), VKBUF_ERROR_VALIDATION, "15..17"));
  REQUIRE(view.finish() && uploader.flush() && f.queue.submit(*encoder.finish()));
  REQUIRE(f.contents() == ".ab.c..de.f..v..");
  encoder = f.device.create_command_encoder();
  encoder.write_bytes(f.buffer, 15, "ab"sv);
  REQUIRE(fails(encoder.finish(), VKBUF_ERROR_VALIDATION, "15..17"));
}

static_assert(!std::is_convertible_v<std::vector<float *>, vkbuf::Records> &&
              !std::is_convertible_v<float *, vkbuf::Records>);
static_assert(!std::is_convertible_v<std::vector<uint64_t>, vkbuf::List<uint32_t>>);

void records_have_the_size_of_their_type_or_the_one_given(const Fixture &f) {
  const std::vector<uint32_t> words{0x61616161, 0x62626262};
  const std::vector<uint32_t> second{1};
  const char pairs[1][8] = {{'k', 'l', 'm', 'n', 'o', 'p', 'q', 'r'}};
  REQUIRE(f.queue.write_scattered(f.buffer, {3, 0}, words) && f.contents() == "bbbb........aaaa");
  vkbuf::CommandEncoder encoder = f.device.create_command_encoder();
  encoder.write_scattered(f.buffer, second, pairs);
  encoder.write_scattered(f.buffer, vkbuf::Span<const uint32_t>(second.data(), 1), {"wxyz", 1, 4});
  REQUIRE(f.queue.submit(*encoder.finish()));

  REQUIRE(
      fails(f.queue.write_scattered(f.buffer, second, words), VKBUF_ERROR_VALIDATION, "2 records"));
  REQUIRE(fails(f.queue.write_scattered(f.buffer, second, "a"sv), VKBUF_ERROR_OPERATION, "4"));
  encoder = f.device.create_command_encoder();
  encoder.write_scattered(f.buffer, {0, 4}, words);
  REQUIRE(fails(encoder.finish(), VKBUF_ERROR_VALIDATION, "subject"));
  REQUIRE(f.contents() == "bbbbwxyzklmnopqr");
}

template <class R> using WaitInto = decltype(vkbuf::PendingRead().wait_into(declval<R &>()));
static_assert(compiles<WaitInto, Floats> && !compiles<WaitInto, const Floats> &&
              !compiles<WaitInto, std::vector<float *>>);

void a_read_fills_a_range_or_a_pointer_of_its_size(const Fixture &f) {
  REQUIRE(f.queue.write_buffer(f.buffer, 0, "aabbccdd"sv));
  const vkbuf::PendingRead read = *f.queue.read_buffer(f.buffer, 2, 4);
  std::array<uint16_t, 2> halves{};
  std::string back(6, '-');
  REQUIRE(fails(read.wait_into(back), VKBUF_ERROR_OPERATION, "6"));
  REQUIRE(read.wait_into(halves) && halves[0] == 0x6262 && halves[1] == 0x6363);
  REQUIRE(read.is_ready() && read.wait_into(&back[1], 4) && back == "-bbcc-");
  REQUIRE(vkbuf::PendingRead().is_ready() &&
          fails(vkbuf::PendingRead().wait_into(back), VKBUF_ERROR_INVALID_ARGUMENT, "null"));
}

void a_span_is_cut_as_the_standard_one_is(const Fixture &f) {
  vkbuf::WriteView view = *f.queue.write_buffer_with(f.buffer, 0, 16);
  const vkbuf::Span<char> all = view.as<char>();
  const auto fill = [](vkbuf::Span<char> part, char with) {
    std::fill(part.begin(), part.end(), with);
  };
  fill(all.subspan(10), 'c');
  fill(all.first(3), 'a');
  fill(all.subspan(5, 2), 'b');
  fill(all.last(3), 'd');
  all.front() = all[8] = all.back() = 'e';
  REQUIRE(view.as<uint32_t>().size() == 4 && view.as<uint32_t>().size_bytes() == 16);
  REQUIRE(!all.empty() && view.finish() && f.contents() == "eaa..bb.e.cccdde");
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception here should end the test.
int main() {
  run(data_is_an_object_or_a_range);
  run(every_call_takes_a_pointer_and_a_size);
  run(bytes_go_at_any_alignment_by_every_way);
  run(records_have_the_size_of_their_type_or_the_one_given);
  run(a_read_fills_a_range_or_a_pointer_of_its_size);
  run(a_span_is_cut_as_the_standard_one_is);
}
