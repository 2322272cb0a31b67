// Part of vkbuf.hpp: vkbuf::Span, which is std::span wherever the standard library has that.
//
// One program may mix files of C++17 and C++20. So no class holds a Span, and each function that
// takes or returns one is a template, whose symbol names the type.

#ifndef VKBUF_SPAN_HPP
#define VKBUF_SPAN_HPP

#include "traits.hpp"

#if __cplusplus >= 202002L || (defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)
#include <span>

namespace vkbuf {
template <class T> using Span = std::span<T>;
} // namespace vkbuf

#else

namespace vkbuf {

// The part of std::span that is needed to fill, read and cut a run of elements.
template <class T> class Span {
public:
  Span() = default;
  Span(T *start, size_t count) noexcept : data_(start), size_(count) {}
  template <class R, detail::If<detail::is_array<R> &&
                                std::is_convertible_v<detail::Element<R> (*)[], T (*)[]>> = true>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it copies a Span correctly too.
  Span(R &&range) : Span(std::data(range), std::size(range)) {}

  T *data() const noexcept { return data_; }
  size_t size() const noexcept { return size_; }
  size_t size_bytes() const noexcept { return size_ * sizeof(T); }
  bool empty() const noexcept { return size_ == 0; }

  T *begin() const noexcept { return data_; }
  T *end() const noexcept { return data_ + size_; }
  T &operator[](size_t index) const { return data_[index]; }
  T &front() const { return data_[0]; }
  T &back() const { return data_[size_ - 1]; }

  Span first(size_t count) const { return {data_, count}; }
  Span last(size_t count) const { return {end() - count, count}; }
  Span subspan(size_t offset) const { return last(size_ - offset); }
  Span subspan(size_t offset, size_t count) const { return {data_ + offset, count}; }

private:
  T *data_ = nullptr;
  size_t size_ = 0;
};

} // namespace vkbuf

#endif
#endif
