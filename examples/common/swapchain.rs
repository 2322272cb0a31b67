//! A window's surface and its images. Nothing here involves vkbuf but the queue's lock.

use ash::{khr, vk};
use winit::raw_window_handle::{HasDisplayHandle, HasWindowHandle};
use winit::window::Window;

use super::pass::Target;
use super::{Engine, Pass, Result};

/// The formats to draw in, best first. Each has four bytes a pixel.
const FORMATS: [vk::Format; 4] = [
    vk::Format::B8G8R8A8_SRGB,
    vk::Format::R8G8B8A8_SRGB,
    vk::Format::B8G8R8A8_UNORM,
    vk::Format::R8G8B8A8_UNORM,
];

pub(crate) struct Swapchain {
    surfaces: khr::surface::Instance,
    functions: khr::swapchain::Device,
    surface: vk::SurfaceKHR,
    pub(crate) format: vk::SurfaceFormatKHR,
    handle: vk::SwapchainKHR,
    /// Each with the semaphore that its present waits for.
    pub(crate) images: Vec<(Target, vk::Semaphore)>,
    pub(crate) extent: vk::Extent2D,
    /// It must be rebuilt before the next frame.
    pub(crate) stale: bool,
}

impl Swapchain {
    /// # Safety
    ///
    /// The window outlives it, and the engine has the window's surface extensions.
    pub(crate) unsafe fn new(engine: &Engine, window: &Window) -> Result<Self> {
        let Engine { entry, instance, device, physical_device, .. } = engine;
        let surfaces = khr::surface::Instance::new(entry, instance);
        let (display, window) =
            (window.display_handle()?.as_raw(), window.window_handle()?.as_raw());
        // SAFETY: the caller's contract.
        unsafe {
            let surface = ash_window::create_surface(entry, instance, display, window, None)?;
            let formats =
                surfaces.get_physical_device_surface_formats(*physical_device, surface)?;
            let offered = |wanted| formats.iter().find(|offered| offered.format == wanted);
            let format =
                *FORMATS.into_iter().find_map(offered).ok_or("the device cannot present here")?;
            let functions = khr::swapchain::Device::new(instance, device);
            let (handle, images, extent) = Default::default();
            Ok(Self { surfaces, functions, surface, format, handle, images, extent, stale: true })
        }
    }

    /// `size` counts where the surface has no size of its own.
    pub(crate) fn rebuild(&mut self, engine: &Engine, pass: &Pass, size: vk::Extent2D) -> Result {
        self.clear(engine)?;
        // SAFETY: the surface has no swapchain now, and the values are among those that it offers.
        unsafe {
            let offered = self
                .surfaces
                .get_physical_device_surface_capabilities(engine.physical_device, self.surface)?;
            self.extent = if offered.current_extent.width == u32::MAX {
                size
            } else {
                offered.current_extent
            };
            let info = vk::SwapchainCreateInfoKHR::default()
                .surface(self.surface)
                .min_image_count(offered.min_image_count)
                .image_format(self.format.format)
                .image_color_space(self.format.color_space)
                .image_extent(self.extent)
                .image_array_layers(1)
                .image_usage(vk::ImageUsageFlags::COLOR_ATTACHMENT)
                .pre_transform(offered.current_transform)
                .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
                .present_mode(vk::PresentModeKHR::FIFO);
            self.handle = self.functions.create_swapchain(&info, None)?;
            for image in self.functions.get_swapchain_images(self.handle)? {
                let target = Target::new(engine, pass, image, self.extent)?;
                self.images
                    .push((target, engine.device.create_semaphore(&Default::default(), None)?));
            }
        }
        self.stale = false;
        Ok(())
    }

    /// Gives an index into `images`, or `None` if the swapchain has gone stale.
    ///
    /// # Safety
    ///
    /// `acquired` is unsignalled, with no wait or signal pending.
    pub(crate) unsafe fn acquire(&mut self, acquired: vk::Semaphore) -> Result<Option<usize>> {
        // SAFETY: the caller's contract.
        match unsafe {
            self.functions.acquire_next_image(self.handle, u64::MAX, acquired, vk::Fence::null())
        } {
            Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => {
                self.stale = true;
                Ok(None)
            }
            result => Ok(Some(result?.0 as usize)),
        }
    }

    /// # Safety
    ///
    /// The image is acquired, and a submit signals its semaphore.
    pub(crate) unsafe fn present(&mut self, engine: &Engine, index: usize) -> Result {
        let (drawn, swapchains, indices) = ([self.images[index].1], [self.handle], [index as u32]);
        let info = vk::PresentInfoKHR::default()
            .wait_semaphores(&drawn)
            .swapchains(&swapchains)
            .image_indices(&indices);
        // SAFETY: the caller's contract, and the queue's lock is held.
        let result =
            engine.lock.with(|| unsafe { self.functions.queue_present(engine.queue, &info) });
        self.stale |= result == Err(vk::Result::ERROR_OUT_OF_DATE_KHR) || result?;
        Ok(())
    }

    fn clear(&mut self, engine: &Engine) -> Result {
        engine.wait_idle()?;
        // SAFETY: the queue is idle.
        unsafe {
            for (target, drawn) in self.images.drain(..) {
                target.destroy(&engine.device);
                engine.device.destroy_semaphore(drawn, None);
            }
            self.functions.destroy_swapchain(std::mem::take(&mut self.handle), None);
        }
        Ok(())
    }

    /// Leaves the queue idle.
    pub(crate) fn destroy(mut self, engine: &Engine) -> Result {
        self.clear(engine)?;
        // SAFETY: its swapchain has gone.
        unsafe { self.surfaces.destroy_surface(self.surface, None) };
        Ok(())
    }
}
