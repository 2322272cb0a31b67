//! Lending a device, in either direction: its handles, the lock on its queue, and who lets go when.

use std::ffi::c_void;
use std::sync::{Arc, PoisonError, RwLock};

use vkbuf::{Device, QueueLock, RawDevice, RawFeatures};

use crate::arguments::{UserData, VkbufCallback, array, borrow, required};
use crate::device::{VkbufDevice, VkbufDeviceOptions, read_options};
use crate::status::{Failure, Outcome, VkbufStatus, call};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{PFN_vkGetInstanceProcAddr, VkDevice, VkInstance, VkPhysicalDevice, VkQueue};
use crate::{handle, log};

/// What was enabled when a device and its instance were created.
pub type VkbufRawFeatures = u32;
/// The timelineSemaphore feature. vkbuf needs it.
pub const VKBUF_RAW_FEATURE_TIMELINE_SEMAPHORE: VkbufRawFeatures = 0x1;
/// The bufferDeviceAddress feature. Every VkbufRawBuffer gets an address.
pub const VKBUF_RAW_FEATURE_BUFFER_DEVICE_ADDRESS: VkbufRawFeatures = 0x2;
/// The instance extension VK_EXT_debug_utils. Labels and debug groups reach it.
pub const VKBUF_RAW_FEATURE_DEBUG_UTILS: VkbufRawFeatures = 0x4;
/// The synchronization2 feature, for VKBUF_STEP_RAW2 and vkbuf_queue_submit_raw2.
pub const VKBUF_RAW_FEATURE_SYNCHRONIZATION_2: VkbufRawFeatures = 0x8;

const _: () = {
    assert!(VKBUF_RAW_FEATURE_TIMELINE_SEMAPHORE == RawFeatures::TIMELINE_SEMAPHORE.bits());
    assert!(VKBUF_RAW_FEATURE_BUFFER_DEVICE_ADDRESS == RawFeatures::BUFFER_DEVICE_ADDRESS.bits());
    assert!(VKBUF_RAW_FEATURE_DEBUG_UTILS == RawFeatures::DEBUG_UTILS.bits());
    assert!(VKBUF_RAW_FEATURE_SYNCHRONIZATION_2 == RawFeatures::SYNCHRONIZATION_2.bits());
};

/// A device as Vulkan's handles.
#[repr(C)]
pub struct VkbufRawDevice {
    pub struct_size: usize,
    /// vkbuf loads every other function through this one.
    pub get_instance_proc_addr: PFN_vkGetInstanceProcAddr,
    pub instance: VkInstance,
    pub physical_device: VkPhysicalDevice,
    pub device: VkDevice,
    /// The queue that vkbuf submits to.
    pub queue: VkQueue,
    pub queue_family: u32,
    /// The apiVersion that the instance was created with: 1.1 or later.
    pub api_version: u32,
    pub features: VkbufRawFeatures,
    pub other_queue_family_count: u32,
    /// The family of every other queue that uses vkbuf's buffers, even if it is vkbuf's own family.
    pub other_queue_families: *const u32,
    /// A second queue, for uploaders. It may be VK_NULL_HANDLE.
    pub transfer_queue: VkQueue,
    pub transfer_queue_family: u32,
}

// SAFETY: it is integers and pointers that may be null.
unsafe impl SizedStruct for VkbufRawDevice {}

/// How vkbuf reaches the engine that lends it a device. Each function may be null.
#[repr(C)]
pub struct VkbufEngineCallbacks {
    pub struct_size: usize,
    pub user_data: *mut c_void,
    /// Takes the lock that the engine holds round its own submits, presents and wait-idles, and never
    /// across a vkbuf call. It runs on the thread of a vkbuf call that uses the queue, and must not
    /// call vkbuf. It need not be recursive. If it is null, use vkbuf_device_with_queue_lock.
    pub lock_queue: VkbufCallback,
    /// Releases that lock, on the same thread. It is null only if lock_queue is.
    pub unlock_queue: VkbufCallback,
    /// Runs once, after vkbuf's last Vulkan call and its last use of the lock, on the thread that
    /// destroys the device or drops its last handle. It never runs if vkbuf_device_from_raw fails.
    pub release: VkbufCallback,
    /// As lock_queue and unlock_queue, for the transfer queue.
    pub lock_transfer_queue: VkbufCallback,
    pub unlock_transfer_queue: VkbufCallback,
}

// SAFETY: it is pointers that may be null.
unsafe impl SizedStruct for VkbufEngineCallbacks {}

#[derive(Clone, Copy, PartialEq)]
enum Loan {
    Offered,
    Taken,
    /// The engine may have freed its user data, though handles to the device live on.
    Returned,
}

/// The engine, as the device's owner.
struct Lender {
    user_data: UserData,
    release: VkbufCallback,
    /// Read for as long as the engine's lock is held.
    loan: Arc<RwLock<Loan>>,
}

impl Lender {
    fn lock_of(
        &self,
        queue: &str,
        lock: VkbufCallback,
        unlock: VkbufCallback,
    ) -> Outcome<QueueLock> {
        if lock.is_none() && unlock.is_none() {
            return Ok(QueueLock::new());
        }
        let lock = required(lock, &format!("lock_{queue}"))?;
        let unlock = required(unlock, &format!("unlock_{queue}"))?;
        let (user_data, loan) = (self.user_data, Arc::clone(&self.loan));
        let section = move |work: &mut dyn FnMut()| {
            let loan = loan.read().unwrap_or_else(PoisonError::into_inner);
            let _unlock = (*loan != Loan::Returned).then(|| {
                // SAFETY: the user data is valid until `release`, which waits for `loan`.
                unsafe { lock(user_data.0) };
                Unlock(unlock, user_data)
            });
            work();
        };
        // SAFETY: it calls `work` once, under the lock for as long as vkbuf can use the queue.
        Ok(unsafe { QueueLock::from_fn(section) })
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        let loan = set(&self.loan, Loan::Returned);
        if let (Loan::Taken, Some(release)) = (loan, self.release) {
            // SAFETY: the engine gave this function with this data.
            unsafe { release(self.user_data.0) };
        }
    }
}

/// Gives the state before.
fn set(loan: &RwLock<Loan>, state: Loan) -> Loan {
    std::mem::replace(&mut loan.write().unwrap_or_else(PoisonError::into_inner), state)
}

/// Releases the engine's lock, even in a panic.
struct Unlock(unsafe extern "C" fn(*mut c_void), UserData);

impl Drop for Unlock {
    fn drop(&mut self) {
        // SAFETY: the engine gave this function with this data, and this thread holds its lock.
        unsafe { self.0(self.1.0) };
    }
}

/// `raw` must obey the pointer rule.
unsafe fn read_raw(raw: *const VkbufRawDevice, transfer_lock: QueueLock) -> Outcome<RawDevice> {
    // SAFETY: the pointer rule.
    let raw = unsafe { structs::read(raw, "raw") }?;
    let count = raw.other_queue_family_count as usize;
    // SAFETY: the pointer rule.
    let families = unsafe { array(raw.other_queue_families, count, "other_queue_families") }?;
    let features = RawFeatures::from_bits(raw.features).ok_or_else(|| {
        Failure::argument(format!("features {:#x} has unknown bits", raw.features))
    })?;
    let mut device = RawDevice::new(
        required(raw.get_instance_proc_addr, "get_instance_proc_addr")?,
        raw.instance,
        raw.physical_device,
        raw.device,
        raw.api_version,
        raw.queue,
        raw.queue_family,
    );
    if raw.transfer_queue != VkQueue::null() {
        device =
            device.transfer_queue(raw.transfer_queue, raw.transfer_queue_family, transfer_lock);
    }
    Ok(device.features(features).other_queue_families(families))
}

/// Adopts an engine's device. vkbuf loads no library, destroys none of these handles, and never calls
/// vkDeviceWaitIdle. `callbacks` and `options` may be null; adapter, vulkan_validation and
/// transfer_queue are ignored among the options.
///
/// The handles must belong together, with the version and the features stated, and stay valid until
/// vkbuf_device_destroy has succeeded or `release` has run. A null Vulkan handle, a version below 1.1
/// or a lack of timeline semaphores gives VKBUF_ERROR_UNSUPPORTED.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_from_raw(
    raw: *const VkbufRawDevice,
    callbacks: *const VkbufEngineCallbacks,
    options: *const VkbufDeviceOptions,
    device: *mut *mut VkbufDevice,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the handles and the lock.
    unsafe {
        handle::create("from_raw", device, || {
            log::install();
            let callbacks = structs::read_optional(callbacks, "callbacks")?;
            let loan = Arc::new(RwLock::new(Loan::Offered));
            let lender = Lender {
                user_data: UserData(callbacks.user_data),
                release: callbacks.release,
                loan: Arc::clone(&loan),
            };
            let lock = lender.lock_of("queue", callbacks.lock_queue, callbacks.unlock_queue)?;
            let transfer_lock = lender.lock_of(
                "transfer_queue",
                callbacks.lock_transfer_queue,
                callbacks.unlock_transfer_queue,
            )?;
            let raw = read_raw(raw, transfer_lock)?.queue_lock(lock).owner(lender);
            let device = Device::from_raw(raw, read_options(options)?)?;
            set(&loan, Loan::Taken);
            Ok(device.into())
        })
    }
}

/// Gives any device's handles. Those that vkbuf created last until it is destroyed, so destroy what
/// you make from them first. other_queue_families lasts as long as this handle.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_get_raw(
    device: *mut VkbufDevice,
    raw: *mut VkbufRawDevice,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_raw", || unsafe {
        let from = &borrow(device, "device")?.raw;
        let families = &from.other_queue_families;
        let transfer = from.transfer_queue.as_ref().map(|(queue, family, _)| (*queue, *family));
        let (transfer_queue, transfer_queue_family) = transfer.unwrap_or_default();
        let value = VkbufRawDevice {
            struct_size: 0,
            get_instance_proc_addr: Some(from.get_instance_proc_addr),
            instance: from.instance,
            physical_device: from.physical_device,
            device: from.device,
            queue: from.queue,
            queue_family: from.queue_family,
            api_version: from.api_version,
            features: from.features.bits(),
            other_queue_family_count: families.len() as u32,
            other_queue_families: families.first().map_or(std::ptr::null(), |_| families.as_ptr()),
            transfer_queue,
            transfer_queue_family,
        };
        structs::write(raw, "raw", value)
    })
}

/// Runs `callback` on this thread with the queue's lock held, for a submit of your own. Inside it, a
/// vkbuf call that would submit gives VKBUF_ERROR_OPERATION.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_device_with_queue_lock(
    device: *mut VkbufDevice,
    callback: VkbufCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("with_queue_lock", || unsafe {
        let callback = required(callback, "callback")?;
        borrow(device, "device")?.raw.lock.with(|| callback(user_data));
        Ok(())
    })
}

/// As vkbuf_device_with_queue_lock, for the transfer queue. On a device with none, it takes no lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_device_with_transfer_queue_lock(
    device: *mut VkbufDevice,
    callback: VkbufCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("with_transfer_queue_lock", || unsafe {
        let callback = required(callback, "callback")?;
        match &borrow(device, "device")?.raw.transfer_queue {
            Some((.., lock)) => lock.with(|| callback(user_data)),
            None => callback(user_data),
        }
        Ok(())
    })
}
