//! Frees what JavaScript has forgotten, without waiting for the event loop.
//!
//! The collector sees only a small object, so it is told the weight of the value behind each one.
//! Node then runs the object's finalizer only between turns of the event loop, which a synchronous
//! loop, or one that awaits only settled promises, never reaches. A weak reference empties at the
//! collection itself. So creating objects now and then sweeps a list of weak references, and drops
//! the values whose objects have gone.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::ptr;
use std::rc::{Rc, Weak};

use napi::bindgen_prelude::{ClassInstance, JavaScriptClassExt};
use napi::{Env, check_status, sys};

use crate::Result;

/// A sweep comes after this many bytes have been created. V8 lets 64 MiB pass between collections.
const SWEEP_BYTES: u64 = 16 << 20;
/// Every object counts for this much more. A long list is swept that much later for each entry,
/// which keeps the cost for each new object flat.
const OBJECT_BYTES: u64 = 4 << 10;

/// A value that lasts as long as its JavaScript object can be reached.
pub(crate) struct Held<T>(Rc<Slot<RefCell<Option<T>>>>);

struct Slot<V: ?Sized> {
    env: Env,
    /// A weak reference to the object. It is null until the object exists.
    object: Cell<sys::napi_ref>,
    /// The bytes that V8 has been told of.
    weight: Cell<i64>,
    value: V,
}

/// Lets one list hold values of every type.
trait Release {
    fn release(&self);
}

impl<T> Release for RefCell<Option<T>> {
    fn release(&self) {
        self.take();
    }
}

#[derive(Default)]
struct Ledger {
    slots: Vec<Weak<Slot<dyn Release>>>,
    /// The bytes that may be created before the next sweep.
    allowance: u64,
}

thread_local! {
    static LEDGER: RefCell<Ledger> = RefCell::default();
}

/// Gives `value`, which keeps about `weight` bytes, to JavaScript inside an object of `class`.
pub(crate) fn expose<T: 'static, C: JavaScriptClassExt>(
    env: &Env,
    value: T,
    weight: u64,
    class: impl FnOnce(Held<T>) -> C,
) -> Result<ClassInstance<'_, C>> {
    let slot = Rc::new(Slot {
        env: *env,
        object: Cell::new(ptr::null_mut()),
        weight: Cell::new(0),
        value: RefCell::new(Some(value)),
    });
    let instance = class(Held(Rc::clone(&slot))).into_instance(env).and_then(|instance| {
        // SAFETY: the object is live in this environment, and the last argument takes a reference.
        check_status!(unsafe {
            sys::napi_create_reference(env.raw(), instance.value, 0, slot.object.as_ptr())
        })?;
        Ok(instance)
    });
    let instance = instance.map_err(|error| napi::Error::new("Error", error))?;
    slot.weigh(weight);
    LEDGER.with_borrow_mut(|ledger| ledger.add(&(slot as Rc<Slot<dyn Release>>), weight));
    Ok(instance)
}

impl Ledger {
    fn add(&mut self, slot: &Rc<Slot<dyn Release>>, weight: u64) {
        self.slots.push(Rc::downgrade(slot));
        self.allowance = self.allowance.saturating_sub(weight + OBJECT_BYTES);
        if self.allowance == 0 {
            self.slots.retain(|slot| slot.upgrade().is_some_and(|slot| slot.survives()));
            self.allowance = SWEEP_BYTES + self.slots.len() as u64 * OBJECT_BYTES;
        }
    }
}

impl Slot<dyn Release> {
    /// Drops the value, and returns false, if the object has been collected.
    fn survives(&self) -> bool {
        let mut object = ptr::null_mut();
        // SAFETY: the reference lasts as long as the slot, and belongs to this thread's environment.
        let status = unsafe {
            sys::napi_get_reference_value(self.env.raw(), self.object.get(), &raw mut object)
        };
        let collected = status == sys::Status::napi_ok && object.is_null();
        if collected {
            self.value.release();
            self.weigh(0);
        }
        !collected
    }
}

impl<V: ?Sized> Slot<V> {
    fn weigh(&self, bytes: u64) {
        let change = bytes as i64 - self.weight.get();
        if change != 0 && self.env.adjust_external_memory(change).is_ok() {
            self.weight.set(bytes as i64);
        }
    }
}

impl<V: ?Sized> Drop for Slot<V> {
    fn drop(&mut self) {
        self.weigh(0);
        if !self.object.get().is_null() {
            // SAFETY: the object's finalizer drops the slot, so its environment is still there.
            unsafe { sys::napi_delete_reference(self.env.raw(), self.object.get()) };
        }
    }
}

const REACHABLE: &str = "a value is dropped only after its object has been collected";

impl<T> Held<T> {
    pub(crate) fn get(&self) -> Ref<'_, T> {
        Ref::map(self.0.value.borrow(), |value| value.as_ref().expect(REACHABLE))
    }

    pub(crate) fn get_mut(&self) -> RefMut<'_, T> {
        RefMut::map(self.0.value.borrow_mut(), |value| value.as_mut().expect(REACHABLE))
    }

    /// Tells V8 that the value now keeps about this many bytes.
    pub(crate) fn weigh(&self, bytes: u64) {
        self.0.weigh(bytes);
    }
}
