//! The loader thread. Its `Uploader` has its own staging and its own submits, so no frame waits for it.

use std::sync::mpsc::{Receiver, Sender};

use vkbuf::{Buffer, ErrorKind, Pool, Submission, Uploader};

use crate::mesh::Mesh;

/// The answer to a request for a mesh.
pub(crate) enum Loaded {
    /// Its bytes have arrived once the submission is ready.
    Sent(Mesh, Buffer, Submission),
    /// The pool has no hole that is long enough. It may have one after some more frames have defragmented it.
    NoRoom(Mesh),
}

/// Answers each request as soon as its upload is submitted, until the frame loop hangs up.
pub(crate) fn serve(
    pool: &Pool,
    mut uploader: Uploader,
    requests: Receiver<Mesh>,
    answers: Sender<vkbuf::Result<Loaded>>,
) {
    _ = requests
        .iter()
        .try_for_each(|mesh| answers.send(load(pool, &mut uploader, mesh)).map_err(drop));
}

fn load(pool: &Pool, uploader: &mut Uploader, mesh: Mesh) -> vkbuf::Result<Loaded> {
    // With the stride as its alignment, the mesh starts at a whole vertex of its block.
    let buffer = match pool.create_buffer(Some(mesh.label), mesh.size(), mesh.stride) {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => return Ok(Loaded::NoRoom(mesh)),
        buffer => buffer?,
    };
    // A real loader would read a file or decompress here, straight into staging memory.
    let mut view = uploader.write_buffer_with(&buffer, 0, mesh.size())?;
    view.chunks_exact_mut(4)
        .zip(mesh.words(0))
        .for_each(|(place, word)| place.copy_from_slice(&word));
    view.finish()?;
    Ok(Loaded::Sent(mesh, buffer, uploader.flush()?))
}
