//! Moves Linux to a random virtual address, which is the job of the decompressor that we skip.

use sysemu_pc::Segment;

use super::layout::u32_at;

/// The virtual address at which the kernel is linked to see physical address zero.
const KERNEL_MAP: u64 = 0xffff_ffff_8000_0000;
const KERNEL_MAP_SIZE: u64 = 1 << 30;
const ALIGNMENT: u64 = 2 << 20;

/// The lists of addresses that the kernel's build appends to its ELF file. Each starts with a zero.
pub struct Relocations {
    add_64: Vec<u32>,
    /// Gone since Linux 6.15.
    subtract_32: Vec<u32>,
    add_32: Vec<u32>,
}

impl Relocations {
    pub fn parse(trailer: &[u8]) -> Option<Self> {
        let words: Vec<u32> = (0..trailer.len()).step_by(4).map(|at| u32_at(trailer, at)).collect::<Option<_>>()?;
        let lists: Vec<&[u32]> = words.split(|&word| word == 0).collect();
        let (add_64, subtract_32, add_32) = match lists[..] {
            [[], add_64, subtract_32, add_32] => (add_64, subtract_32, add_32),
            [[], add_64, add_32] => (add_64, &[][..], add_32),
            _ => return None,
        };
        (!add_64.is_empty()).then(|| Self {
            add_64: add_64.into(),
            subtract_32: subtract_32.into(),
            add_32: add_32.into(),
        })
    }

    /// Slides a kernel that ends at the physical address `end` by an offset that `random` picks.
    pub fn apply(&self, kernel: &mut [Segment], end: u64, random: u64) {
        let slots = KERNEL_MAP_SIZE.saturating_sub(end) / ALIGNMENT;
        let slide = random % slots.max(1) * ALIGNMENT;
        for (places, width, addend) in
            [(&self.add_64, 8, slide), (&self.subtract_32, 4, slide.wrapping_neg()), (&self.add_32, 4, slide)]
        {
            for &place in places {
                if let Some(field) = field_at(kernel, (place as i32 as u64).wrapping_sub(KERNEL_MAP), width) {
                    let mut value = [0; 8];
                    value[..width].copy_from_slice(field);
                    field.copy_from_slice(&u64::from_le_bytes(value).wrapping_add(addend).to_le_bytes()[..width]);
                }
            }
        }
    }
}

fn field_at<'a>(kernel: &'a mut [Segment], physical: u64, width: usize) -> Option<&'a mut [u8]> {
    let segment =
        kernel.iter_mut().find(|segment| physical.wrapping_sub(segment.address) < segment.bytes.len() as u64)?;
    let offset = (physical - segment.address) as usize;
    segment.bytes.to_mut().get_mut(offset..offset + width)
}
