// vkbuf for C++17 and later: owning handles round vkbuf.h, whose comments describe each call.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Names      `queue.write_buffer(…)` is vkbuf_queue_write_buffer. Constants are those of vkbuf.h.
// Results    A call that can fail returns a Result. Its value() throws the Error, or prints it and
//            aborts if exceptions are off. Other calls do the same if their handle is empty.
// Handles    They start empty, and release what they hold. A copy is another reference.
// Options    Every field has a default. Assign those that you need, or in C++20 name them in their
//            order: `{.label = "mesh", .size = 64}`.
// Vulkan     Vulkan-Hpp's handles, flags and batches are accepted wherever C's are. No Vulkan
//            function is called, so volk works; include it first.
// Lambdas    An exception from one that runs inside a call reaches the caller of that call.

#ifndef VKBUF_HPP
#define VKBUF_HPP

#include "vkbuf/arena.hpp"
#include "vkbuf/arguments.hpp"
#include "vkbuf/buffer.hpp"
#include "vkbuf/data.hpp"
#include "vkbuf/device.hpp"
#include "vkbuf/encoder.hpp"
#include "vkbuf/memory_map.hpp"
#include "vkbuf/options.hpp"
#include "vkbuf/pending.hpp"
#include "vkbuf/pool.hpp"
#include "vkbuf/queue.hpp"
#include "vkbuf/result.hpp"
#include "vkbuf/span.hpp"
#include "vkbuf/step.hpp"
#include "vkbuf/uploader.hpp"

#endif
