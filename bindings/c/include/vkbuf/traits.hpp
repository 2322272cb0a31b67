// Part of vkbuf.hpp: questions about types, in a form that C++17 accepts.

#ifndef VKBUF_TRAITS_HPP
#define VKBUF_TRAITS_HPP

#include <cstddef>
#include <iterator>
#include <type_traits>
#include <utility>

#ifdef __cpp_lib_ranges
#include <ranges>
#endif

namespace vkbuf::detail {

// `template <class T, If<condition> = true>` stands for `requires condition`.
template <bool condition> using If = std::enable_if_t<condition, bool>;

template <class Void, template <class...> class Use, class... T>
struct Compiles : std::false_type {};
template <template <class...> class Use, class... T>
struct Compiles<std::void_t<Use<T...>>, Use, T...> : std::true_type {};

// Whether Use<T...> names a type.
template <template <class...> class Use, class... T>
inline constexpr bool compiles = Compiles<void, Use, T...>::value;

#ifdef __cpp_lib_ranges
namespace ranges = std::ranges;
#else
namespace ranges = std;
#endif

template <class R> using Begin = decltype(ranges::begin(std::declval<R &>()));
// It is const if the range cannot be written.
template <class R>
using Element = std::remove_pointer_t<decltype(ranges::data(std::declval<R &>()))>;

#ifdef __cpp_lib_ranges
template <class R>
inline constexpr bool is_array = std::ranges::contiguous_range<R> &&std::ranges::sized_range<R>;
#else
template <class R>
using Contiguous =
    decltype(ranges::size(std::declval<R &>()),
             If<std::is_same_v<decltype(*std::declval<Begin<R>>()), Element<R> &>>());
template <class R> inline constexpr bool is_array = compiles<Contiguous, R>;
#endif

template <class R> size_t size_in_bytes(R &range) {
  return static_cast<size_t>(ranges::size(range)) * sizeof(Element<R>);
}

} // namespace vkbuf::detail

#endif
