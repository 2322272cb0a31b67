// Part of vkbuf.hpp: parameters that take Vulkan's handles and structs from C or from Vulkan-Hpp.

#ifndef VKBUF_ARGUMENTS_HPP
#define VKBUF_ARGUMENTS_HPP

#include "traits.hpp"

#include <initializer_list>
#include <memory>

namespace vkbuf {
namespace detail {

template <class U, class T> using Cast = decltype(static_cast<T>(std::declval<const U &>()));
template <class U, class T>
inline constexpr bool wraps = compiles<Cast, U, T> && (std::is_class_v<U> || std::is_enum_v<U>);

// U is T, or Vulkan-Hpp's struct with the same layout.
template <class U, class T> using Mirrors = If<std::is_same_v<typename U::NativeType, T>>;
template <class U, class T>
inline constexpr bool laid_out_as =
    std::is_same_v<std::remove_const_t<U>, T> || compiles<Mirrors, U, T>;

} // namespace detail

// A handle or flags of Vulkan's, from the C type or from Vulkan-Hpp's.
template <class T> class Native {
public:
  Native() = default;
  Native(T value) : value_(value) {}
  template <class U, detail::If<detail::wraps<U, T>> = true>
  Native(const U &value) : value_(static_cast<T>(value)) {}

  operator T() const { return value_; }

private:
  T value_{};
};

// No element, one, several in braces, or a contiguous range, such as a Span. It owns
// none of them.
template <class T> class List {
public:
  List() = default;
  List(std::initializer_list<T> list) : List(list.begin(), list.size(), {}) {}

  template <class U, detail::If<detail::laid_out_as<U, T>> = true>
  List(const U &one) : List(std::addressof(one), 1, {}) {}

  template <class R, detail::If<detail::is_array<const R> &&
                                detail::laid_out_as<detail::Element<const R>, T>> = true>
  List(const R &range) : List(detail::ranges::data(range), detail::ranges::size(range), {}) {}

  const T *data() const { return data_; }
  size_t size() const { return size_; }
  const T *begin() const { return data_; }
  const T *end() const { return data_ + size_; }

private:
  struct Private {};

  List(const void *first, size_t count, Private /*unused*/)
      : data_(static_cast<const T *>(first)), size_(count) {}

  const T *data_ = nullptr;
  size_t size_ = 0;
};

} // namespace vkbuf

#endif
