//! Objects of the SLUB allocator.

use sysemu_core::{PhysAddr, VirtAddr};

use super::owner::{Owner, OwnerKind};
use crate::raw::{Object, Page};

/// Caches that are not named after the structure they hold.
const STRUCTURES: [(&str, &str); 10] = [
    ("filp", "file"),
    ("files_cache", "files_struct"),
    ("inode_cache", "inode"),
    ("shmem_inode_cache", "shmem_inode_info"),
    ("sighand_cache", "sighand_struct"),
    ("signal_cache", "signal_struct"),
    ("skbuff_head_cache", "sk_buff"),
    ("TCP", "tcp_sock"),
    ("UDP", "udp_sock"),
    ("UNIX", "unix_sock"),
];
/// No slab holds more.
const MAX_OBJECTS: usize = 1 << 15;

/// `head` is the first page of the slab.
pub fn owner(head: Page, address: PhysAddr) -> Option<Owner> {
    // Before Linux 5.17 these fields were in `struct page` itself.
    let slab = head.object.space.object("slab", head.object.address).unwrap_or(head.object);
    let cache = slab.follow("slab_cache")?;
    let name = cache.text("name")?;
    let offset = (address.0 - head.address.0).checked_rem(cache.number("size")?)?;
    let state = if is_free(slab, cache, PhysAddr(address.0 - offset)) { ", freed object" } else { "" };

    let structure =
        STRUCTURES.iter().find(|(cache, _)| *cache == name).map_or(name.as_str(), |(_, structure)| structure);
    let btf = &slab.space.types.btf;
    // Caches of like size are merged, and then the name says little about any one object.
    let is_merged = cache.number("refcount").is_some_and(|count| count as i32 > 1);
    let field = btf.structure(structure).filter(|_| !is_merged).and_then(|type_id| btf.field_at(type_id, offset));
    let symbol = field.map(|field| format!("{structure}.{field}"));
    Some(Owner { symbol, ..Owner::new(OwnerKind::Kernel, format!("slab {name}{state}")) })
}

/// Whether `object` is on the slab's free list, or on the processor's.
fn is_free(slab: Object, cache: Object, object: PhysAddr) -> bool {
    let space = slab.space;
    let own = cache.number("cpu_slab").and_then(|pointer| space.object("kmem_cache_cpu", space.per_cpu(pointer)));
    let (link_offset, key) = (cache.number("offset").unwrap_or(0), cache.number("random"));
    let next = |&free: &u64| {
        let link = free.wrapping_add(link_offset);
        // A hardened kernel scrambles each link with a key and the link's own address.
        Some(space.memory.word(link)? ^ key.map_or(0, |key| key ^ link.swap_bytes()))
    };
    [Some(slab), own].into_iter().flatten().any(|holder| {
        let list = std::iter::successors(holder.number("freelist"), next).take(MAX_OBJECTS);
        list.map_while(|free| space.memory.translate(VirtAddr(free))).any(|free| free == object)
    })
}
