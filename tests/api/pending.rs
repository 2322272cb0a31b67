use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use vkbuf::*;

use crate::common::*;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

struct Notifier(mpsc::Sender<()>);

impl Wake for Notifier {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

fn waker() -> (Waker, mpsc::Receiver<()>) {
    let (sender, woken) = mpsc::channel();
    (Arc::new(Notifier(sender)).into(), woken)
}

#[test]
fn a_future_is_woken_with_no_polling() {
    let gpu = Gpu::new();
    let (buffer, (waker, woken)) = (gpu.filled(RW, &[1; 4]), waker());
    // The read of a shared buffer is sure to need the queue.
    let (_guard, gate) = (buffer.share().unwrap(), gpu.hold());
    let mut read = pin!(gpu.queue.read_buffer(&buffer, ..).unwrap());
    assert!(read.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    gate.open();
    woken.recv_timeout(PATIENCE).unwrap();
    assert_eq!(*pollster::block_on(read).unwrap(), [1; 4]);
}

#[test]
fn with_no_completion_thread_poll_wakes_futures() {
    let gpu = Gpu::with(DeviceOptions::new().completion_thread(false));
    let (waker, woken) = waker();
    let gate = gpu.hold();
    let mut done = pin!(gpu.queue.on_submitted_work_done().unwrap());
    assert!(done.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    drop(gate);
    assert!(woken.recv_timeout(Duration::from_millis(50)).is_err());
    gpu.poll().unwrap();
    woken.try_recv().unwrap();
}

#[test]
fn an_abort_reaches_a_future_and_a_blocked_thread_while_the_queue_stands_still() {
    let gpu = Gpu::new();
    let (buffer, (waker, woken)) = (gpu.buffer(4, READBACK), waker());
    let _gate = gpu.hold();
    gpu.run(|e| e.clear_buffer(&buffer, 0, None)).unwrap();
    let mut map = buffer.map_async(MapMode::Read, ..).unwrap();
    assert!(pin!(&mut map).poll(&mut Context::from_waker(&waker)).is_pending());
    std::thread::scope(|scope| {
        scope.spawn(|| assert_fails(map.wait(), ErrorKind::Abort, "cancelled"));
        buffer.unmap().unwrap();
    });
    woken.recv_timeout(PATIENCE).unwrap();
}

#[test]
fn a_wait_can_time_out_and_be_repeated() {
    let gpu = Gpu::new();
    let gate = gpu.hold();
    let done = gpu.queue.flush().unwrap();
    for millis in [0, 30] {
        assert_eq!(done.wait_timeout(Duration::from_millis(millis)).unwrap(), None);
    }
    gate.open();
    assert_eq!(done.clone().wait_timeout(Duration::MAX).unwrap(), Some(()));
    assert!(done.is_ready());
}
