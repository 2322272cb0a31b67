// Part of vkbuf.hpp: the ownership of C's handles.

#ifndef VKBUF_HANDLE_HPP
#define VKBUF_HANDLE_HPP

#include "result.hpp"
#include "span.hpp"

#include <cstddef>

namespace vkbuf::detail {

// Owns one reference.
template <class C, auto unref> class Unique {
public:
  using CType = C;

  Unique() = default;
  // Takes over the caller's reference.
  explicit Unique(C *handle) noexcept : handle_(handle) {}
  Unique(Unique &&other) noexcept : handle_(other.detach()) {}
  Unique &operator=(Unique &&other) noexcept {
    unref(std::exchange(handle_, other.detach()));
    return *this;
  }
  ~Unique() { release(); }

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  // Lends the handle to a function of vkbuf.h.
  C *get() const noexcept { return handle_; }
  // Hands the reference to the caller, and leaves this empty.
  [[nodiscard]] C *detach() noexcept { return std::exchange(handle_, nullptr); }
  // Releases the reference, and leaves this empty.
  void release() noexcept { unref(detach()); }

private:
  C *handle_ = nullptr;
};

// A copy adds a reference.
template <class C, auto unref, auto retain> class Shared : public Unique<C, unref> {
public:
  using Unique<C, unref>::Unique;
  Shared() = default;
  Shared(Shared &&) noexcept = default;
  Shared(const Shared &other) noexcept : Shared(retained(other.get())) {}
  Shared &operator=(Shared other) noexcept {
    Unique<C, unref>::operator=(std::move(other));
    return *this;
  }

  // Adds a reference, where the constructor takes over the caller's.
  static Shared retained(C *handle) noexcept {
    if (handle != nullptr) {
      retain(handle);
    }
    return Shared(handle);
  }
};

// Holds writes that have not been made yet.
template <class C, auto unref, auto drop> class Writes : public Unique<C, unref> {
public:
  using Unique<C, unref>::Unique;

  // Drops those writes with no warning, and leaves this empty.
  void discard() noexcept {
    if (*this) {
      drop(this->get());
    }
    this->release();
  }

protected:
  Result<> finish_with(VkbufStatus (*finish)(C *)) {
    Result<> outcome = check(finish(this->get()));
    this->release();
    return outcome;
  }
};

// T, and const if Byte is.
template <class T, class Byte> using Like = std::conditional_t<std::is_const_v<Byte>, const T, T>;

// Bytes as whole elements. They must be aligned for T.
template <class T, class Byte> Span<Like<T, Byte>> elements(Byte *start, size_t size) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<Like<T, Byte> *>(start), size / sizeof(T)};
}

// Bytes that last as long as a handle. A temporary gives no span, since that would dangle.
template <class Owner, class Byte> class Bytes : public Owner {
public:
  Bytes() = default;
  Bytes(Owner owner, Like<void, Byte> *start, size_t size) noexcept
      : Owner(std::move(owner)), data_(static_cast<Byte *>(start)), size_(size) {}

  template <class B = Byte> Span<B> bytes() const &noexcept { return as<B>(); }
  template <class T> Span<Like<T, Byte>> as() const &noexcept {
    return elements<T>(*this ? data_ : nullptr, *this ? size_ : 0);
  }
  template <class B = Byte> void bytes() const && = delete;
  template <class T> void as() const && = delete;

private:
  Byte *data_ = nullptr;
  size_t size_ = 0;
};

// Calls a function whose last argument receives a handle.
template <class T, class Function, class... Arguments>
Result<T> make(Function function, Arguments... arguments) {
  typename T::CType *handle = nullptr;
  const VkbufStatus status = function(arguments..., &handle);
  return check(status, T(handle));
}

} // namespace vkbuf::detail

#endif
