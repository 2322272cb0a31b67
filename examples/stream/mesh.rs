//! The meshes of the world. Their sizes and their bytes follow from a seed, so any of them can be checked.

use vkbuf::SharedBuffer;

/// A label, the bytes in a vertex, and the most vertices.
const KINDS: [(&str, u64, u64); 4] = [
    ("terrain", 36, 30_000),
    ("buildings", 48, 12_000),
    ("trees", 20, 16_000),
    ("crowds", 28, 20_000),
];
/// The bytes in the longest vertex.
pub(crate) const MAX_STRIDE: u64 = 48;

#[derive(Clone, Copy)]
pub(crate) struct Mesh {
    pub(crate) label: &'static str,
    pub(crate) stride: u64,
    pub(crate) vertices: u64,
    seed: u32,
}

/// A mesh that frames may draw.
pub(crate) struct Resident {
    pub(crate) mesh: Mesh,
    pub(crate) buffer: SharedBuffer,
}

impl Mesh {
    pub(crate) fn new(random: &mut fastrand::Rng) -> Self {
        let (label, stride, most) = KINDS[random.usize(..KINDS.len())];
        Self { label, stride, vertices: random.u64(1..=most), seed: random.u32(..) }
    }

    pub(crate) fn size(self) -> u64 {
        self.vertices * self.stride
    }

    /// Its words, from the start of `vertex` to its end.
    pub(crate) fn words(self, vertex: u64) -> impl Iterator<Item = [u8; 4]> {
        let words = (vertex * self.stride / 4) as u32..(self.size() / 4) as u32;
        words.map(move |word| (word.wrapping_mul(0x9e37_79b9) ^ self.seed).to_le_bytes())
    }

    /// Fails unless `bytes` are its own, from `vertex` on.
    pub(crate) fn check(self, vertex: u64, bytes: &[u8]) -> Result<(), String> {
        if bytes.chunks(4).eq(self.words(vertex).take(bytes.len() / 4)) {
            return Ok(());
        }
        Err(format!("a mesh of the {} has wrong bytes, in or after vertex {vertex}", self.label))
    }
}

#[test]
fn one_wrong_bit_or_the_wrong_vertex_fails_the_check() {
    let mesh = Mesh::new(&mut fastrand::Rng::with_seed(1));
    let mut bytes = Vec::from_iter(mesh.words(1).flatten());
    assert!(mesh.check(1, &bytes).is_ok() && mesh.check(0, &bytes).is_err());
    bytes[100] ^= 1;
    assert!(mesh.check(1, &bytes).is_err());
}
