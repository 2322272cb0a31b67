// Part of vkbuf.hpp: opening or adopting a device, and all that it creates and reports.

#ifndef VKBUF_DEVICE_HPP
#define VKBUF_DEVICE_HPP

#include "arena.hpp"
#include "memory_map.hpp"
#include "pool.hpp"
#include "uploader.hpp"

#include <string>

namespace vkbuf {

// VkbufAdapterInfo, with strings of its own.
struct AdapterInfo {
  std::string name;
  std::string driver;
  VkPhysicalDeviceType device_type;
  uint32_t vendor_id;
  uint32_t device_id;
  uint32_t api_version;
  VkDeviceSize max_buffer_size;
};

struct Counter {
  std::string name;
  uint64_t value;
};

class Device : public detail::Shared<VkbufDevice, vkbuf_device_release, vkbuf_device_retain> {
public:
  using Shared::Shared;

  static Result<Device> create(const DeviceOptions &options = {}) {
    const VkbufDeviceOptions given = detail::to_c(options);
    return detail::make<Device>(vkbuf_device_create, &given);
  }

  static Result<Device> from_raw(const RawDevice &raw, const DeviceOptions &options = {}) {
    const VkbufRawDevice handles = detail::to_c(raw);
    const VkbufDeviceOptions given = detail::to_c(options);
    auto loan = std::make_unique<Loan>(Loan{raw.release, raw.queue_lock, raw.transfer_queue_lock});
    // A queue with no lock of the engine's gets one of vkbuf's.
    const VkbufEngineCallbacks callbacks{
        sizeof callbacks,
        loan.get(),
        loan->queue.lock_ ? &Loan::lock<&Loan::queue> : nullptr,
        loan->queue.lock_ ? &Loan::unlock<&Loan::queue> : nullptr,
        Loan::end,
        loan->transfer.lock_ ? &Loan::lock<&Loan::transfer> : nullptr,
        loan->transfer.lock_ ? &Loan::unlock<&Loan::transfer> : nullptr};
    return Loan::begin(std::move(loan),
                       detail::make<Device>(vkbuf_device_from_raw, &handles, &callbacks, &given));
  }

  static Result<std::vector<AdapterInfo>> adapters() {
    std::vector<AdapterInfo> all;
    auto add = [&](const VkbufAdapterInfo *one) { all.push_back(copy(*one)); };
    detail::Callback callback(add);
    const Result<> listed =
        callback.finish(vkbuf_list_adapters(decltype(callback)::run, &callback));
    return detail::check(listed.status(), std::move(all));
  }

  Queue queue() const { return detail::make<Queue>(vkbuf_device_get_queue, get()).value(); }

  Result<Buffer> create_buffer(const BufferDescriptor &descriptor) const {
    const VkbufBufferDescriptor given = detail::to_c(descriptor);
    return detail::make<Buffer>(vkbuf_device_create_buffer, get(), &given);
  }

  Result<Buffer> create_buffer_init(const char *label, VkbufBufferUsages usage, const void *data,
                                    size_t size) const {
    return detail::make<Buffer>(vkbuf_device_create_buffer_init, get(), label, usage, data, size);
  }
  Result<Buffer> create_buffer_init(const char *label, VkbufBufferUsages usage, Data data) const {
    return create_buffer_init(label, usage, data.data(), data.size());
  }

  Result<Buffer> import_buffer(const BufferDescriptor &descriptor,
                               const ImportOptions &options) const {
    const VkbufBufferDescriptor given = detail::to_c(descriptor);
    auto loan = std::make_unique<Loan>(Loan{options.release, {}, {}});
    const VkbufImportOptions range{sizeof range,         options.handle, options.offset,
                                   options.vulkan_usage, loan.get(),     Loan::end};
    return Loan::begin(std::move(loan),
                       detail::make<Buffer>(vkbuf_device_import_buffer, get(), &given, &range));
  }

  Result<Arena> create_arena(const ArenaOptions &options = {}) const {
    const VkbufArenaOptions given{sizeof given,   options.label,    options.block_size,
                                  options.budget, options.location, options.extra_usage};
    return detail::make<Arena>(vkbuf_device_create_arena, get(), &given);
  }

  Result<Pool> create_pool(const PoolOptions &options) const {
    const VkbufPoolOptions given = detail::to_c(options);
    return detail::make<Pool>(vkbuf_device_create_pool, get(), &given);
  }

  Result<Uploader> create_uploader(const UploaderOptions &options = {}) const {
    const VkbufUploaderOptions given{sizeof given, options.label, options.budget};
    return detail::make<Uploader>(vkbuf_device_create_uploader, get(), &given);
  }

  CommandEncoder create_command_encoder(const char *label = nullptr) const {
    return detail::make<CommandEncoder>(vkbuf_device_create_command_encoder, get(), label).value();
  }

  // Each of these gives what `work()` returns.
  template <class Function> auto with_queue_lock(Function &&work) const {
    return locked(vkbuf_device_with_queue_lock, work);
  }

  template <class Function> auto with_transfer_queue_lock(Function &&work) const {
    return locked(vkbuf_device_with_transfer_queue_lock, work);
  }

  AdapterInfo info() const { return copy(detail::get(vkbuf_device_get_info, get())); }
  VkbufLimits limits() const { return detail::get(vkbuf_device_get_limits, get()); }
  VkbufRawDevice raw() const { return detail::get(vkbuf_device_get_raw, get()); }
  VkbufLostReason lost_reason() const { return detail::get(vkbuf_device_get_lost_reason, get()); }
  VkbufMemoryReport memory_report() const {
    return detail::get(vkbuf_device_get_memory_report, get());
  }
  MemoryMap memory_map() const {
    return detail::make<MemoryMap>(vkbuf_device_get_memory_map, get()).value();
  }

  Result<uint64_t> counter(const char *name) const {
    uint64_t value = 0;
    const VkbufStatus status = vkbuf_device_get_counter(get(), name, &value);
    return detail::check(status, value);
  }

  std::vector<Counter> counters() const {
    std::vector<Counter> all;
    auto add = [&](const char *name, uint64_t value) { all.push_back({name, value}); };
    detail::Callback callback(add);
    callback.finish(vkbuf_device_list_counters(get(), decltype(callback)::run, &callback)).value();
    return all;
  }

  std::vector<VkbufHeap> heaps() const {
    std::vector<VkbufHeap> all;
    auto add = [&](const VkbufHeap *heap) { all.push_back(*heap); };
    detail::Callback callback(add);
    callback.finish(vkbuf_device_list_heaps(get(), decltype(callback)::run, &callback)).value();
    return all;
  }

  std::vector<std::string> take_validation_messages() const {
    std::vector<std::string> all;
    auto add = [&](const char *message) { all.emplace_back(message); };
    detail::Callback callback(add);
    callback
        .finish(vkbuf_device_take_validation_messages(get(), decltype(callback)::run, &callback))
        .value();
    return all;
  }

  Result<> reserve(VkbufLocation location, VkDeviceSize bytes) const {
    return detail::check(vkbuf_device_reserve(get(), location, bytes));
  }

  void trim() const { detail::check(vkbuf_device_trim(get())).value(); }
  Result<> poll() const { return detail::check(vkbuf_device_poll(get())); }
  Result<> destroy() const { return detail::check(vkbuf_device_destroy(get())); }

private:
  // The user data of a device or a buffer that the engine has lent.
  struct Loan {
    std::function<void()> release;
    QueueLock queue;
    QueueLock transfer;

    // If the call has succeeded, the loan is vkbuf's until it calls `end`.
    template <class T> static Result<T> begin(std::unique_ptr<Loan> loan, Result<T> made) {
      [[maybe_unused]] const Loan *taken = made ? loan.release() : nullptr;
      return made;
    }

    static void end(void *self) noexcept {
      const std::unique_ptr<Loan> loan(static_cast<Loan *>(self));
      if (loan->release) {
        loan->release();
      }
    }

    template <QueueLock Loan::*which> static void lock(void *self) noexcept {
      const QueueLock &engine = static_cast<Loan *>(self)->*which;
      engine.lock_(engine.mutex_);
    }

    template <QueueLock Loan::*which> static void unlock(void *self) noexcept {
      const QueueLock &engine = static_cast<Loan *>(self)->*which;
      engine.unlock_(engine.mutex_);
    }
  };

  static AdapterInfo copy(const VkbufAdapterInfo &from) {
    return {from.name,      from.driver,      from.device_type,    from.vendor_id,
            from.device_id, from.api_version, from.max_buffer_size};
  }

  template <class Function>
  auto locked(decltype(&vkbuf_device_with_queue_lock) with_lock, Function &work) const {
    if constexpr (std::is_void_v<decltype(work())>) {
      detail::Callback callback(work);
      callback.finish(with_lock(get(), decltype(callback)::run, &callback)).value();
    } else {
      std::optional<std::decay_t<decltype(work())>> result;
      auto keep = [&] { result.emplace(work()); };
      locked(with_lock, keep);
      return *std::move(result);
    }
  }
};

} // namespace vkbuf

#endif
