// Part of vkbuf.hpp: which arguments count as bytes to copy.
//
// A pointer, an iterator or a std::reference_wrapper is trivially copyable too, but its bytes are
// an address, where the caller meant what it refers to. C++ has no trait for such types, so they
// are recognised here by their members, and refused.

#ifndef VKBUF_DATA_HPP
#define VKBUF_DATA_HPP

#include "../vkbuf.h"
#include "traits.hpp"

#include <cstddef>
#include <memory>

namespace vkbuf {

class ArenaSlice;

namespace detail {

template <class T> using Star = decltype(std::declval<T &>().operator*());
template <class T> using Arrow = decltype(std::declval<T &>().operator->());
template <class T> using Category = typename std::iterator_traits<T>::iterator_category;
template <class T>
using Referent = decltype(std::declval<typename T::type *&>() = &std::declval<T &>().get());
template <class T>
using SizedData = decltype((void)std::declval<T &>().size(), std::declval<T &>().data());

// A container's elements are const when it is. A view's are not, since they lie elsewhere.
template <template <class> class Access, class T>
using IgnoresConst = If<std::is_same_v<Access<T>, Access<const T>>>;
template <class T> using IteratesElsewhere = IgnoresConst<Begin, T>;
template <class T> using PointsElsewhere = IgnoresConst<SizedData, T>;

template <class T> constexpr bool refers_elsewhere() {
  if constexpr (!std::is_class_v<T>) {
    return std::is_pointer_v<T> || std::is_member_pointer_v<T> || std::is_null_pointer_v<T>;
  } else {
    const bool certainly = compiles<Star, T> || compiles<Arrow, T> || compiles<Category, T> ||
                           compiles<Referent, T> || std::is_same_v<T, ArenaSlice> ||
                           std::is_base_of_v<VkbufRawBuffer, T>;
    // A view, a handle, or a holder of references, such as a lambda. A vector of floats can have
    // the same members, but not the alignment of a pointer.
    const bool probably = compiles<IteratesElsewhere, T> || compiles<PointsElsewhere, T> ||
                          std::is_convertible_v<T &, const void *> || !std::is_copy_assignable_v<T>;
    return certainly || (probably && alignof(T) == alignof(void *));
  }
}

// Whether the bytes of a T are its value, and so are those of its elements if it has any.
template <class T> constexpr bool is_plain() {
  using Bare = std::remove_cv_t<std::remove_all_extents_t<T>>;
  if constexpr (!std::is_trivially_copyable_v<Bare>) {
    return false;
  } else if constexpr (is_array<Bare>) {
    return !refers_elsewhere<Bare>() && is_plain<Element<Bare>>();
  } else {
    return !refers_elsewhere<Bare>();
  }
}

template <class R> using IfPlainArray = If<is_array<R> && is_plain<Element<R>>()>;
template <class R>
using IfFillable =
    If<compiles<IfPlainArray, std::remove_reference_t<R>> && !std::is_const_v<Element<R>>>;

} // namespace detail

// Bytes to copy: a trivially copyable object, or a contiguous range of them. Each call that takes
// one also takes a pointer and a size in bytes, as two arguments.
class Data {
public:
  // A pointer to larger elements is refused here, since `{floats, count}` would read as a span.
  template <class Byte,
            detail::If<sizeof(std::conditional_t<std::is_void_v<Byte>, char, Byte>) == 1> = true>
  Data(const Byte *start, size_t bytes) : data_(start), size_(bytes) {}

  template <class R, detail::IfPlainArray<const R> = true>
  Data(const R &range) : data_(detail::ranges::data(range)), size_(detail::size_in_bytes(range)) {}

  template <class T,
            detail::If<!detail::compiles<detail::Begin, T> && detail::is_plain<T>()> = true>
  Data(const T &object) : data_(std::addressof(object)), size_(sizeof object) {}

  const void *data() const { return data_; }
  size_t size() const { return size_; }

private:
  const void *data_;
  size_t size_;
};

// What write_scattered copies: a contiguous range of trivially copyable records, or
// `{pointer, count, record_size}` where the size is known only at run time.
class Records {
public:
  Records(const void *first, size_t count, size_t record_size)
      : data_(first), count_(count), record_size_(record_size) {}

  template <class R, detail::IfPlainArray<const R> = true>
  Records(const R &range)
      : Records(detail::ranges::data(range), static_cast<size_t>(detail::ranges::size(range)),
                sizeof(detail::Element<const R>)) {}

  const void *data() const { return data_; }
  size_t count() const { return count_; }
  size_t record_size() const { return record_size_; }

private:
  const void *data_;
  size_t count_;
  size_t record_size_;
};

} // namespace vkbuf

#endif
