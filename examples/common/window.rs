//! Draws into a window until it is closed.

use ash::vk;
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::raw_window_handle::HasDisplayHandle;
use winit::window::{Window, WindowId};

use super::frames::{FRAMES_IN_FLIGHT, Frames};
use super::swapchain::Swapchain;
use super::{Engine, Example, NAME, Pass, Result};

pub(crate) fn run<E: Example>(validate: bool, limit: Option<usize>) -> Result {
    let mut app = App::<E> { validate, limit, renderer: None, result: Ok(()) };
    EventLoop::new()?.run_app(&mut app)?;
    app.result
}

struct App<E> {
    validate: bool,
    limit: Option<usize>,
    renderer: Option<Renderer<E>>,
    result: Result,
}

impl<E> App<E> {
    fn check(&mut self, event_loop: &ActiveEventLoop, result: Result) {
        if result.is_err() && self.result.is_ok() {
            self.result = result;
            event_loop.exit();
        }
    }
}

impl<E: Example> ApplicationHandler for App<E> {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let result = Renderer::new(event_loop, self.validate).map(|new| self.renderer = Some(new));
        self.check(event_loop, result);
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some(renderer) = &mut self.renderer else { return };
        match event {
            WindowEvent::CloseRequested => event_loop.exit(),
            WindowEvent::Resized(_) => renderer.swapchain.stale = true,
            WindowEvent::RedrawRequested if Some(renderer.frames.drawn) == self.limit => {
                event_loop.exit()
            }
            WindowEvent::RedrawRequested => {
                if self.limit.is_some_and(|limit| renderer.frames.drawn == limit / 2) {
                    let _ = renderer.window.request_inner_size(PhysicalSize::new(640, 640));
                }
                renderer.window.request_redraw();
                let result = renderer.draw();
                self.check(event_loop, result);
            }
            _ => {}
        }
    }

    fn exiting(&mut self, event_loop: &ActiveEventLoop) {
        let result = self.renderer.take().map_or(Ok(()), Renderer::destroy);
        self.check(event_loop, result);
    }
}

struct Renderer<E> {
    engine: Engine,
    pass: Pass,
    example: E,
    swapchain: Swapchain,
    frames: Frames,
    /// For each frame in flight, the semaphore that says its image is ready.
    acquired: [vk::Semaphore; FRAMES_IN_FLIGHT],
    window: Window,
}

impl<E: Example> Renderer<E> {
    fn new(event_loop: &ActiveEventLoop, validate: bool) -> Result<Self> {
        let attributes = Window::default_attributes()
            .with_title(format!("vkbuf {NAME}"))
            .with_inner_size(PhysicalSize::new(512 * E::PICTURE.width / E::PICTURE.height, 512));
        let window = event_loop.create_window(attributes)?;
        let extensions =
            ash_window::enumerate_required_extensions(window.display_handle()?.as_raw())?;
        let engine = Engine::new(validate, extensions)?;
        // SAFETY: `destroy` drops the window last.
        let swapchain = unsafe { Swapchain::new(&engine, &window) }?;
        let pass =
            Pass::new(&engine.device, swapchain.format.format, vk::ImageLayout::PRESENT_SRC_KHR)?;
        let (example, frames) = (E::new(&engine, &pass)?, Frames::new(&engine)?);
        let mut acquired = [vk::Semaphore::null(); FRAMES_IN_FLIGHT];
        for semaphore in &mut acquired {
            // SAFETY: the device is alive.
            *semaphore = unsafe { engine.device.create_semaphore(&Default::default(), None) }?;
        }
        Ok(Self { engine, pass, example, swapchain, frames, acquired, window })
    }

    fn draw(&mut self) -> Result {
        let Self { engine, pass, example, swapchain, frames, .. } = self;
        let PhysicalSize { width, height } = self.window.inner_size();
        if width == 0 || height == 0 {
            return Ok(());
        }
        if swapchain.stale {
            swapchain.rebuild(engine, pass, vk::Extent2D { width, height })?;
        }
        let acquired = [self.acquired[frames.wait()?]];
        // SAFETY: the frame that last waited for this semaphore has finished. The new one waits for its
        // image, and signals the semaphore that the present waits for.
        unsafe {
            let Some(index) = swapchain.acquire(acquired[0])? else { return Ok(()) };
            let (target, drawn) = &swapchain.images[index];
            let semaphores = vk::SubmitInfo::default()
                .wait_semaphores(&acquired)
                .wait_dst_stage_mask(&[vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT])
                .signal_semaphores(std::slice::from_ref(drawn));
            frames.draw(engine, example, target, semaphores)?;
            swapchain.present(engine, index)
        }
    }

    fn destroy(self) -> Result {
        let Self { engine, pass, example, swapchain, frames, acquired, window: _window } = self;
        let vk::Extent2D { width, height } = swapchain.extent;
        swapchain.destroy(&engine)?;
        // SAFETY: the queue is idle, and the engine goes last.
        unsafe {
            for semaphore in acquired {
                engine.device.destroy_semaphore(semaphore, None);
            }
            example.destroy(&engine.device);
            pass.destroy(&engine.device);
            engine.destroy()?;
        }
        println!("drew {} frames, the last at {width}x{height}", frames.drawn);
        Ok(())
    }
}
