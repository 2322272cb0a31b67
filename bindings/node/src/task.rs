//! A promise of `vkbuf::webgpu`, polled from JavaScript.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use napi::Status;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi_derive::napi;
use vkbuf::webgpu::Exception;

use crate::{Result, throw};

/// A JavaScript function that any thread may queue. Node does not exit while one exists.
type Callback = ThreadsafeFunction<(), (), (), Status, false>;

struct CallbackWaker(Callback);

impl Wake for CallbackWaker {
    fn wake(self: Arc<Self>) {
        // This fails only when Node is shutting down, and then nobody is waiting.
        self.0.call((), ThreadsafeFunctionCallMode::NonBlocking);
    }
}

type Work = Pin<Box<dyn Future<Output = Result<(), Exception>>>>;

#[napi]
pub(crate) struct Task {
    /// `None` once it has settled, so that it holds no memory until it is collected.
    work: Option<Work>,
}

#[napi]
impl Task {
    pub(crate) fn new(work: impl Future<Output = Result<(), Exception>> + 'static) -> Self {
        Self { work: Some(Box::pin(work)) }
    }

    #[napi]
    pub fn poll(&mut self, wake: Callback) -> Result<bool> {
        let Some(work) = &mut self.work else { return Ok(true) };
        let waker = Waker::from(Arc::new(CallbackWaker(wake)));
        let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&waker)) else {
            return Ok(false);
        };
        self.work = None;
        outcome.map(|()| true).map_err(throw)
    }
}
