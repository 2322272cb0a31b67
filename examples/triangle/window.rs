//! The frame loop, with two frames in flight.

use ash::vk;
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::raw_window_handle::HasDisplayHandle;
use winit::window::{Window, WindowId};

use crate::Result;
use crate::engine::Engine;
use crate::scene::Scene;
use crate::swapchain::Swapchain;

const FRAMES_IN_FLIGHT: usize = 2;

pub(crate) fn run(validate: bool, limit: Option<usize>) -> Result {
    let mut app = App { validate, limit, renderer: None, result: Ok(()) };
    EventLoop::new()?.run_app(&mut app)?;
    app.result
}

struct App {
    validate: bool,
    limit: Option<usize>,
    renderer: Option<Renderer>,
    result: Result,
}

impl App {
    fn check(&mut self, event_loop: &ActiveEventLoop, result: Result) {
        if result.is_err() && self.result.is_ok() {
            self.result = result;
            event_loop.exit();
        }
    }
}

impl ApplicationHandler for App {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let result = Renderer::new(event_loop, self.validate).map(|new| self.renderer = Some(new));
        self.check(event_loop, result);
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some(renderer) = &mut self.renderer else { return };
        match event {
            WindowEvent::CloseRequested => event_loop.exit(),
            WindowEvent::Resized(_) => renderer.swapchain.stale = true,
            WindowEvent::RedrawRequested if Some(renderer.drawn) == self.limit => event_loop.exit(),
            WindowEvent::RedrawRequested => {
                if self.limit.is_some_and(|limit| renderer.drawn == limit / 2) {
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

#[derive(Clone, Copy, Default)]
struct Frame {
    commands: vk::CommandBuffer,
    acquired: vk::Semaphore,
    finished: vk::Fence,
}

struct Renderer {
    engine: Engine,
    scene: Scene,
    swapchain: Swapchain,
    frames: [Frame; FRAMES_IN_FLIGHT],
    drawn: usize,
    window: Window,
}

impl Renderer {
    fn new(event_loop: &ActiveEventLoop, validate: bool) -> Result<Self> {
        let attributes = Window::default_attributes()
            .with_title("vkbuf")
            .with_inner_size(PhysicalSize::new(512, 512));
        let window = event_loop.create_window(attributes)?;
        let extensions =
            ash_window::enumerate_required_extensions(window.display_handle()?.as_raw())?;
        let engine = Engine::new(validate, extensions)?;
        // SAFETY: `destroy` drops the window last.
        let swapchain = unsafe { Swapchain::new(&engine, &window) }?;
        let scene = Scene::new(&engine, swapchain.format.format, vk::ImageLayout::PRESENT_SRC_KHR)?;
        let mut frames = [Frame::default(); FRAMES_IN_FLIGHT];
        let signalled = vk::FenceCreateInfo::default().flags(vk::FenceCreateFlags::SIGNALED);
        for frame in &mut frames {
            frame.commands = engine.command_buffer()?;
            // SAFETY: the device is alive.
            unsafe {
                frame.acquired = engine.device.create_semaphore(&Default::default(), None)?;
                frame.finished = engine.device.create_fence(&signalled, None)?;
            }
        }
        Ok(Self { engine, scene, swapchain, frames, drawn: 0, window })
    }

    fn draw(&mut self) -> Result {
        let Self { engine, scene, swapchain, .. } = self;
        let PhysicalSize { width, height } = self.window.inner_size();
        if width == 0 || height == 0 {
            return Ok(());
        }
        if swapchain.stale {
            swapchain.rebuild(engine, scene, vk::Extent2D { width, height })?;
        }
        let (device, frame) = (&engine.device, self.frames[self.drawn % FRAMES_IN_FLIGHT]);
        // SAFETY: the fence shows that this frame's objects are free. The scene holds its guard, and
        // `update` flushes before the submit.
        unsafe {
            device.wait_for_fences(&[frame.finished], true, u64::MAX)?;
            let Some(index) = swapchain.acquire(frame.acquired)? else { return Ok(()) };
            let (target, drawn) = &swapchain.images[index];
            device.begin_command_buffer(frame.commands, &Default::default())?;
            scene.draw(device, frame.commands, target);
            device.end_command_buffer(frame.commands)?;

            scene.update(engine, self.drawn as f32 / 60.0)?;

            let (acquired, commands, drawn) = ([frame.acquired], [frame.commands], [*drawn]);
            let submit = vk::SubmitInfo::default()
                .wait_semaphores(&acquired)
                .wait_dst_stage_mask(&[vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT])
                .command_buffers(&commands)
                .signal_semaphores(&drawn);
            device.reset_fences(&[frame.finished])?;
            engine.lock.with(|| device.queue_submit(engine.queue, &[submit], frame.finished))?;
            swapchain.present(engine, index)?;
        }
        self.drawn += 1;
        Ok(())
    }

    fn destroy(self) -> Result {
        let Self { engine, scene, swapchain, frames, drawn, window: _window } = self;
        let vk::Extent2D { width, height } = swapchain.extent;
        swapchain.destroy(&engine)?;
        // SAFETY: the queue is idle, and the engine goes last.
        unsafe {
            for frame in frames {
                engine.device.destroy_semaphore(frame.acquired, None);
                engine.device.destroy_fence(frame.finished, None);
            }
            scene.destroy(&engine.device);
            engine.destroy()?;
        }
        println!("drew {drawn} frames, the last at {width}x{height}");
        Ok(())
    }
}
