// Part of vkbuf.hpp: types that only appear as parameters, and let each take several forms.

#ifndef VKBUF_ARGUMENTS_HPP
#define VKBUF_ARGUMENTS_HPP

#include "data.hpp"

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

// No element, one, several in braces, or a contiguous range. It owns none of them.
template <class T> class List : public std::span<const T> {
public:
  List() = default;
  List(std::initializer_list<T> list) : List(list.begin(), list.size(), {}) {}
  template <detail::LaidOutAs<T> U> List(const U &one) : List(std::addressof(one), 1, {}) {}

  template <class R>
  requires detail::is_array<const R> && detail::LaidOutAs<std::ranges::range_value_t<R>, T>
  List(const R &range) : List(std::ranges::data(range), std::ranges::size(range), {}) {}

private:
  struct Private {};

  List(const void *first, size_t count, Private /*unused*/)
      : std::span<const T>(static_cast<const T *>(first), count) {}
};

} // namespace vkbuf

#endif
