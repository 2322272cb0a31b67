// Part of vkbuf.hpp: failures as values, and exceptions carried across a C call.

#ifndef VKBUF_RESULT_HPP
#define VKBUF_RESULT_HPP

#include "../vkbuf.h"
#include "traits.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace vkbuf {

// Why a call failed. what() is the whole message.
class Error : public std::runtime_error {
public:
  Error(VkbufStatus status, const char *message, VkResult vk_result = VK_SUCCESS)
      : std::runtime_error(message), status_(status), vk_result_(vk_result) {}

  VkbufStatus status() const noexcept { return status_; }
  // What the driver returned, if the failure was the driver's.
  VkResult vk_result() const noexcept { return vk_result_; }

private:
  VkbufStatus status_;
  VkResult vk_result_;
};

// A value or an Error, with the names that std::expected has.
template <class T = void> class Result;

template <> class [[nodiscard]] Result<void> {
public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  bool has_value() const noexcept { return !error_; }
  explicit operator bool() const noexcept { return has_value(); }
  VkbufStatus status() const noexcept { return error_ ? error_->status() : VKBUF_SUCCESS; }
  // It throws std::bad_optional_access if the call succeeded.
  const Error &error() const { return error_.value(); }

  // Throws the error if there is one. With exceptions off, it prints it and aborts.
  void value() const {
    if (error_) {
#ifdef __cpp_exceptions
      throw Error(*error_);
#else
      (void)std::fprintf(stderr, "vkbuf: %s\n", error_->what());
      std::abort();
#endif
    }
  }

private:
  std::optional<Error> error_;
};

template <class T> class [[nodiscard]] Result : public Result<> {
public:
  Result(T given) : value_(std::move(given)) {}
  Result(Error failure) : Result<>(std::move(failure)) {}

  T &value() & { return Result<>::value(), value_; }
  const T &value() const & { return Result<>::value(), value_; }
  T value() && { return std::move(value()); }

  // These check for an error too, as value() does.
  T &operator*() & { return value(); }
  const T &operator*() const & { return value(); }
  T operator*() && { return std::move(value()); }
  T *operator->() { return &value(); }
  const T *operator->() const { return &value(); }

private:
  T value_{};
};

namespace detail {

// `status` must be this thread's latest.
inline Result<> check(VkbufStatus status) {
  if (status < VKBUF_SUCCESS) {
    return Error(status, vkbuf_last_error(), vkbuf_last_vk_result());
  }
  return {};
}

template <class T> Result<T> check(VkbufStatus status, T value) {
  if (status < VKBUF_SUCCESS) {
    return check(status).error();
  }
  return Result<T>(std::move(value));
}

// A struct that is zero but for its struct_size.
template <class Struct> Struct sized() {
  Struct value{};
  value.struct_size = sizeof value;
  return value;
}

template <class Struct> using StructSize = decltype(Struct::struct_size);

// Calls a getter that fills its last argument, and can fail only on an empty handle.
template <class Handle, class T> T get(VkbufStatus (*getter)(Handle *, T *), Handle *handle) {
  T value{};
  if constexpr (compiles<StructSize, T>) {
    value = sized<T>();
  }
  check(getter(handle, &value)).value();
  return value;
}

// A function as the user data of a C callback. An exception must not unwind through vkbuf, so it is
// kept here until the C call has returned.
template <class Function> class Callback {
public:
  explicit Callback(Function &function) : function_(function) {}

  // Gives whether the function has returned normally every time. After an exception it is not run.
  template <class... Arguments> static bool try_run(void *self, Arguments... arguments) noexcept {
    auto &callback = *static_cast<Callback *>(self);
#ifdef __cpp_exceptions
    try {
      if (!callback.thrown_) {
        callback.function_(arguments...);
      }
    } catch (...) {
      callback.thrown_ = std::current_exception();
    }
#else
    callback.function_(arguments...);
#endif
    return !callback.has_thrown();
  }

  template <class... Arguments> static void run(void *self, Arguments... arguments) noexcept {
    try_run(self, arguments...);
  }

  bool has_thrown() const noexcept { return thrown_ != nullptr; }

  // The outcome of the C call, unless the function has thrown.
  Result<> finish(VkbufStatus status) const {
    if (thrown_) {
      std::rethrow_exception(thrown_);
    }
    return check(status);
  }

private:
  Function &function_;
  std::exception_ptr thrown_;
};

} // namespace detail
} // namespace vkbuf

#endif
