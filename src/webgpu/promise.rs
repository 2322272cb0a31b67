//! A pending result of the Rust API, and what to make of it when it is taken.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::{Pending, Result, Submission};

#[derive(Debug)]
pub(super) enum Source {
    Map(Pending<()>),
    Work(Submission),
    /// The call was refused, so there is nothing to wait for.
    Refused,
}

/// A result to `.await` on any executor, or to [`wait`](Self::wait) for. It always arrives, even
/// if the device is lost.
#[must_use = "the result takes effect only when it is awaited"]
pub struct Promise<T> {
    source: Source,
    conclude: Box<dyn FnMut(Result<()>) -> T + Send + Sync>,
}

impl<T> Promise<T> {
    pub(super) fn new(
        source: Source,
        conclude: impl FnMut(Result<()>) -> T + Send + Sync + 'static,
    ) -> Self {
        Self { source, conclude: Box::new(conclude) }
    }

    /// Whether [`wait`](Self::wait) would return at once. It never blocks.
    pub fn is_ready(&self) -> bool {
        match &self.source {
            Source::Map(map) => map.is_ready(),
            Source::Work(work) => work.is_ready(),
            Source::Refused => true,
        }
    }

    /// Blocks until the result is there.
    pub fn wait(mut self) -> T {
        (self.conclude)(match &self.source {
            Source::Map(map) => map.wait(),
            Source::Work(work) => work.wait(),
            Source::Refused => Ok(()),
        })
    }
}

impl<T> Future for Promise<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let outcome = match &mut self.source {
            Source::Map(map) => ready!(Pin::new(map).poll(context)),
            Source::Work(work) => ready!(Pin::new(work).poll(context)),
            Source::Refused => Ok(()),
        };
        Poll::Ready((self.conclude)(outcome))
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Promise").field(&self.source).finish()
    }
}
