// Part of vkbuf.hpp: types that only appear as parameters, and let each take several forms.

#ifndef VKBUF_ARGUMENTS_HPP
#define VKBUF_ARGUMENTS_HPP

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>

namespace vkbuf {
namespace detail {

template <class U, class T>
concept Wraps = (std::is_class_v<U> || std::is_enum_v<U>)&&requires(const U &u) {
  static_cast<T>(u);
};

// U is T, or Vulkan-Hpp's struct with the same layout.
template <class U, class T>
concept LaidOutAs = std::same_as<U, T> || std::same_as<typename U::NativeType, T>;

template <class R>
concept Array = std::ranges::contiguous_range<const R> && std::ranges::sized_range<const R>;

// A pointer or a span would send an address to the GPU, where the caller meant what it points at.
template <class T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                !std::is_null_pointer_v<T> && !std::ranges::view<T>;

} // namespace detail

// A handle or flags of Vulkan's, from the C type or from Vulkan-Hpp's.
template <class T> class Native {
public:
  Native() = default;
  Native(T value) : value_(value) {}
  template <detail::Wraps<T> U> Native(const U &value) : value_(static_cast<T>(value)) {}

  operator T() const { return value_; }

private:
  T value_{};
};

// Bytes to copy: a trivially copyable object, or a contiguous range of them. For a pointer and a
// count, pass a std::span.
class Data {
public:
  template <detail::Array R>
  requires detail::Plain<std::ranges::range_value_t<R>> Data(const R &range)
      : data_(std::ranges::data(range)),
        size_(std::ranges::size(range) * sizeof(std::ranges::range_value_t<R>)) {}

  template <detail::Plain T>
  requires(!std::ranges::range<T>) Data(const T &object)
      : data_(std::addressof(object)), size_(sizeof object) {}

  const void *data() const { return data_; }
  size_t size() const { return size_; }

private:
  const void *data_;
  size_t size_;
};

// No element, one, several in braces, or a contiguous range. It owns none of them.
template <class T> class List : public std::span<const T> {
public:
  List() = default;
  List(std::initializer_list<T> list) : List(list.begin(), list.size(), {}) {}
  template <detail::LaidOutAs<T> U> List(const U &one) : List(std::addressof(one), 1, {}) {}

  template <detail::Array R>
  requires detail::LaidOutAs<std::ranges::range_value_t<R>, T> List(const R &range)
      : List(std::ranges::data(range), std::ranges::size(range), {}) {}

private:
  struct Private {};

  List(const void *first, size_t count, Private /*unused*/)
      : std::span<const T>(static_cast<const T *>(first), count) {}
};

} // namespace vkbuf

#endif
