//! The `struct_size` that programs built against a release pass, on a 64-bit target. The build fails
//! if the library would refuse one, as it would if a struct grew and left `FIRST_SIZE` unset.

use crate::structs::Growable;
use crate::{
    arena, buffer, device, embedding, import, memory, reports, semaphores, sharing, uploader,
};

const fn assert_first_size<T: Growable>(released: usize) {
    assert!(T::FIRST_SIZE == released, "set FIRST_SIZE to the offset of the first added field");
}

const _: () = {
    assert_first_size::<buffer::VkbufBufferDescriptor>(40);
    assert_first_size::<buffer::VkbufBufferInfo>(32);
    assert_first_size::<device::VkbufDeviceOptions>(56);
    assert_first_size::<embedding::VkbufEngineCallbacks>(40);
    assert_first_size::<embedding::VkbufRawDevice>(72);
    assert_first_size::<reports::VkbufAdapterInfo>(48);
    assert_first_size::<reports::VkbufLimits>(32);
    assert_first_size::<memory::VkbufMemoryReport>(72);
    assert_first_size::<semaphores::VkbufSubmitOptions>(48);
    assert_first_size::<sharing::VkbufBufferUse>(56);
    assert_first_size::<sharing::VkbufRawBuffer>(40);
    assert_first_size::<arena::VkbufArenaOptions>(40);
    assert_first_size::<import::VkbufImportOptions>(48);
    assert_first_size::<sharing::VkbufShareOptions>(32);
    assert_first_size::<uploader::VkbufUploaderOptions>(24);
};
