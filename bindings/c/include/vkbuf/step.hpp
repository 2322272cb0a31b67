// Part of vkbuf.hpp: the parts of a frame.

#ifndef VKBUF_STEP_HPP
#define VKBUF_STEP_HPP

#include "encoder.hpp"

namespace vkbuf {

// One part of Queue::submit_frame: a CommandBuffer, or one or more of the engine's batches.
//
// It keeps the commands alive and copies the batches, so it may be made from a temporary and kept
// in a vector. What a batch points to must last until the submit has returned.
class Step {
public:
  Step(const CommandBuffer &commands) : commands_(Commands::retained(commands.get())) {}

  template <class Batches,
            detail::If<std::is_convertible_v<const Batches &, List<VkSubmitInfo>>> = true>
  Step(const Batches &batches) : kind_(VKBUF_STEP_RAW), batches_(copy<VkSubmitInfo>(batches)) {}

  template <class Batches,
            detail::If<std::is_convertible_v<const Batches &, List<VkSubmitInfo2>>> = true>
  Step(const Batches &batches) : kind_(VKBUF_STEP_RAW2), batches2_(copy<VkSubmitInfo2>(batches)) {}

private:
  friend class Queue;
  using Commands =
      detail::Shared<VkbufCommandBuffer, vkbuf_command_buffer_release, vkbuf_command_buffer_retain>;

  template <class Batch> static std::vector<Batch> copy(List<Batch> batches) {
    return {batches.begin(), batches.end()};
  }

  VkbufStep to_c() const {
    return {sizeof(VkbufStep), kind_,
            commands_.get(),   batches_.data(),
            batches2_.data(),  batches_.size() + batches2_.size()};
  }

  VkbufStepKind kind_ = VKBUF_STEP_COMMANDS;
  Commands commands_;
  std::vector<VkSubmitInfo> batches_;
  std::vector<VkSubmitInfo2> batches2_;
};

} // namespace vkbuf

#endif
