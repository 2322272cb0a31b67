//! Buffers, their mapped ranges, and the two things that `lib/mapping.cjs` cannot do in JavaScript.

use napi::Env;
use napi::bindgen_prelude::{ArrayBuffer, ObjectFinalize, ObjectRef};
use napi_derive::napi;
use vkbuf::{MapState, webgpu};

use crate::task::Task;
use crate::{Result, optional, throw};

#[napi(custom_finalize)]
pub(crate) struct Buffer {
    pub(crate) inner: webgpu::Buffer,
    /// The bytes that V8 has been told of, so that it collects forgotten buffers in good time.
    weight: i64,
}

impl ObjectFinalize for Buffer {
    fn finalize(self, env: Env) -> napi::Result<()> {
        env.adjust_external_memory(-self.weight).map(drop)
    }
}

#[napi]
impl Buffer {
    pub(crate) fn new(env: &Env, inner: webgpu::Buffer) -> Self {
        let size = inner.inner().map_or(0, |valid| valid.size() as i64);
        Self { inner, weight: env.adjust_external_memory(size).map_or(0, |_| size) }
    }

    #[napi]
    pub fn map_state(&self) -> &'static str {
        match self.inner.map_state() {
            MapState::Unmapped => "unmapped",
            MapState::Pending => "pending",
            MapState::Mapped => "mapped",
        }
    }

    #[napi]
    pub fn map_async(&self, mode: u32, offset: f64, size: Option<f64>) -> Result<Task> {
        self.inner.map_async(mode, offset as u64, optional(size)).map(Task::new).map_err(throw)
    }

    #[napi]
    pub fn get_mapped_range(&self, offset: f64, size: Option<f64>) -> Result<MappedRange> {
        let inner = self.inner.get_mapped_range(offset as u64, optional(size)).map_err(throw)?;
        Ok(MappedRange { inner })
    }

    #[napi]
    pub fn unmap(&self) {
        self.inner.unmap();
    }

    #[napi]
    pub fn destroy(&mut self, env: &Env) -> napi::Result<()> {
        self.inner.destroy();
        env.adjust_external_memory(-std::mem::take(&mut self.weight)).map(drop)
    }
}

#[napi]
pub(crate) struct MappedRange {
    inner: webgpu::MappedRange,
}

#[napi]
impl MappedRange {
    #[napi]
    pub fn size(&self) -> f64 {
        self.inner.size() as f64
    }

    #[napi]
    pub fn keeps_changes(&self) -> bool {
        self.inner.keeps_changes()
    }

    #[napi]
    pub fn read(&self, mut into: ArrayBuffer<'_>) -> Result<()> {
        // SAFETY: it is a new store that only the caller has, and no JavaScript runs meanwhile.
        self.inner.read(0, unsafe { into.as_mut() }).map_err(throw)
    }

    #[napi]
    pub fn write(&mut self, bytes: ArrayBuffer<'_>) -> Result<()> {
        self.inner.write(0, &bytes).map_err(throw)
    }
}

/// A second `ArrayBuffer` over the bytes of `store`. `pin` is held until V8 is done with them.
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
