//! Buffers, their mapped ranges, and the two things that `lib/mapping.cjs` cannot do in JavaScript.

use napi::Env;
use napi::bindgen_prelude::{ArrayBuffer, ClassInstance, ObjectRef};
use napi_derive::napi;
use vkbuf::{MapState, webgpu};

use crate::held::{self, Held};
use crate::task::Task;
use crate::{Result, optional, throw};

#[napi]
pub(crate) struct Buffer {
    pub(crate) inner: Held<webgpu::Buffer>,
}

#[napi]
impl Buffer {
    pub(crate) fn expose(env: &Env, buffer: webgpu::Buffer) -> Result<ClassInstance<'_, Self>> {
        let size = buffer.inner().map_or(0, vkbuf::Buffer::size);
        held::expose(env, buffer, size, |inner| Self { inner })
    }

    #[napi]
    pub fn set_label(&self, label: String) {
        self.inner.get().set_label(&label);
    }

    #[napi]
    pub fn map_state(&self) -> &'static str {
        match self.inner.get().map_state() {
            MapState::Unmapped => "unmapped",
            MapState::Pending => "pending",
            MapState::Mapped => "mapped",
        }
    }

    #[napi]
    pub fn map_async(&self, mode: u32, offset: f64, size: Option<f64>) -> Result<Task> {
        self.inner
            .get()
            .map_async(mode, offset as u64, optional(size))
            .map(Task::new)
            .map_err(throw)
    }

    #[napi]
    pub fn get_mapped_range<'env>(
        &self,
        env: &'env Env,
        offset: f64,
        size: Option<f64>,
    ) -> Result<ClassInstance<'env, MappedRange>> {
        let range = self.inner.get().get_mapped_range(offset as u64, optional(size));
        held::expose(env, range.map_err(throw)?, 0, |inner| MappedRange { inner })
    }

    #[napi]
    pub fn unmap(&self) {
        self.inner.get().unmap();
    }

    #[napi]
    pub fn destroy(&self) {
        self.inner.get().destroy();
        self.inner.weigh(0);
    }
}

#[napi]
pub(crate) struct MappedRange {
    inner: Held<webgpu::MappedRange>,
}

#[napi]
impl MappedRange {
    #[napi]
    pub fn size(&self) -> f64 {
        self.inner.get().size() as f64
    }

    #[napi]
    pub fn keeps_changes(&self) -> bool {
        self.inner.get().keeps_changes()
    }

    #[napi]
    pub fn read(&self, mut into: ArrayBuffer<'_>) -> Result<()> {
        // SAFETY: it is a new store that only the caller has, and no JavaScript runs meanwhile.
        self.inner.get().read(0, unsafe { into.as_mut() }).map_err(throw)
    }

    #[napi]
    pub fn write(&self, bytes: ArrayBuffer<'_>) -> Result<()> {
        self.inner.get_mut().write(0, &bytes).map_err(throw)
    }
}

/// A second `ArrayBuffer` over the bytes of `store`. `pin` is held until V8 is done with them.
/// A runtime that forbids external `ArrayBuffer`s gets a copy instead.
#[napi]
fn alias<'env>(
    env: &'env Env,
    mut store: ArrayBuffer<'env>,
    pin: ObjectRef,
) -> napi::Result<ArrayBuffer<'env>> {
    // SAFETY: `lib/mapping.cjs` shows `store` to nobody and never detaches it, so its bytes stay
    // where they are while it lives. It keeps `store` in `pin` for as long as the alias is attached.
    unsafe {
        let bytes = store.as_mut();
        ArrayBuffer::from_external(env, bytes.as_mut_ptr(), bytes.len(), pin, |env, pin| {
            // This fails only if the environment has gone, and the reference with it.
            let _ = pin.unref(&env);
        })
    }
}

/// Returns false if it was detached already.
#[napi]
fn detach(range: ArrayBuffer<'_>) -> napi::Result<bool> {
    let attached = !range.is_detached()?;
    range.detach()?;
    Ok(attached)
}
