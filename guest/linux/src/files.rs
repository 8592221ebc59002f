//! Paths, open files and cached contents.

use std::path::Path;

use crate::raw::{Object, PAGE_SIZE, Pages, xarray_load};
use crate::tainted_names::file_name;

const MAX_PATH_STEPS: usize = 256;
/// The default of `fs.mount-max`.
const MAX_MOUNTS: usize = 100_000;
const MAX_FILE_SIZE: u64 = 2 << 30;
/// In place of the namespace of a mount that the kernel made for itself: the error `EINVAL` as a pointer.
const INTERNAL_MOUNT: u64 = -22_i64 as u64;
const OVERLAY_MAGIC: u64 = 0x794c_7630;

/// The bits of an inode's mode that give its type.
pub const TYPE_BITS: u64 = 0o170_000;
pub const PIPE: u64 = 0o010_000;
pub const BLOCK_DEVICE: u64 = 0o060_000;
pub const REGULAR_FILE: u64 = 0o100_000;
pub const SOCKET: u64 = 0o140_000;

/// The path by which a `struct file` was opened, from the root of all mounts.
pub fn file_path<'a>(file: Object<'a>) -> Option<String> {
    let mount_of = |place: Object<'a>| place.space.container("mount", "mnt", place.number("mnt")?);
    let mut place = file.field("f_path")?;
    // Since Linux 6.7, a file that is mapped through an overlay has the path of its layer, with the user's beside it.
    if mount_of(place)?.number("mnt_ns") == Some(INTERNAL_MOUNT) {
        let users = file.space.object("backing_file", file.address).and_then(|file| file.field("user_path"));
        place = users.filter(|place| place.number("dentry->d_sb->s_magic") == Some(OVERLAY_MAGIC)).unwrap_or(place);
    }
    path(place.follow("dentry")?, Some(mount_of(place)?))
}

/// A path of an inode, through the first mount that shows it.
pub fn inode_path(inode: Object) -> Option<String> {
    inode_paths(inode).next()
}

/// Likewise, for each of its names.
pub fn inode_paths(inode: Object) -> impl Iterator<Item = String> {
    let aliases = inode.field("i_dentry").into_iter();
    let entries =
        aliases.flat_map(|head| ["d_u.d_alias", "d_alias"].into_iter().flat_map(move |it| head.list("dentry", it)));
    entries.filter_map(move |entry| {
        let mounts = mounts(inode.field("i_sb->s_mounts")?).into_iter();
        let mounts = mounts.filter(|mount| mount.number("mnt_ns") != Some(INTERNAL_MOUNT));
        mounts.map(Some).chain([None]).find_map(|mount| path(entry, mount))
    })
}

/// The mounts of a file system, oldest first. Since Linux 6.18 they are a chain that starts with the newest.
fn mounts(head: Object) -> Vec<Object> {
    if !head.space.types.btf.is_pointer(head.type_id) {
        return head.list("mount", "mnt_instance").collect();
    }
    let chain = std::iter::successors(head.target(), |mount| mount.follow("mnt_next_for_sb"));
    let mut mounts: Vec<_> = chain.take(MAX_MOUNTS).collect();
    mounts.reverse();
    mounts
}

/// `None` if `entry` is outside the part of its file system that `mount` shows.
fn path<'a>(mut entry: Object<'a>, mut mount: Option<Object<'a>>) -> Option<String> {
    let mut names = Vec::new();
    for _ in 0..MAX_PATH_STEPS {
        let parent = entry.follow("d_parent")?;
        if let Some(inner) = mount.filter(|mount| mount.number("mnt.mnt_root") == Some(entry.address)) {
            let outer = inner.follow("mnt_parent")?;
            if outer.address == inner.address {
                break;
            }
            (entry, mount) = (inner.follow("mnt_mountpoint")?, Some(outer));
        } else if parent.address != entry.address {
            names.push(file_name(entry)?);
            entry = parent;
        } else if names.is_empty() {
            // A file that was never in a directory, such as a memfd.
            return file_name(entry);
        } else if mount.is_some() {
            return None;
        } else {
            break;
        }
    }
    names.reverse();
    Some(format!("/{}", names.join("/")))
}

/// The `struct file`s that a task has open.
pub fn open_files(task: Object) -> impl Iterator<Item = Object> {
    let table = task.follow("files->fdt").and_then(|table| Some(table.follow("fd")?.run(table.number("max_fds")?)));
    table.into_iter().flatten().filter_map(Object::target)
}

/// The page of a file's cache at `index`.
pub fn cached_page<'a>(inode: Object<'a>, pages: Pages<'a>, index: u64) -> Option<&'a [u8]> {
    let head = pages.by_pointer(xarray_load(inode.field("i_mapping->i_pages")?, index)?)?;
    let start = head.address + index.checked_sub(head.index()?)?.checked_mul(PAGE_SIZE)?;
    inode.space.memory.ram().get(start.0 as usize..)?.get(..PAGE_SIZE as usize)
}

/// The contents of an ELF file, with zeros for what is not cached, and whether nothing is missing.
///
/// A file in a RAM file system is always whole. Of one on a disk or in a host folder the guest has read only parts,
/// so if the host has a file at the same path that agrees with all those parts, that one is taken.
pub fn elf_contents(inode: Object, path: &str) -> Option<(Vec<u8>, bool)> {
    let (pages, size) = (Pages::new(inode.space)?, inode.number("i_size").filter(|&size| size <= MAX_FILE_SIZE)?);
    cached_page(inode, pages, 0).filter(|first| first.starts_with(b"\x7fELF"))?;
    let cached: Vec<_> = (0..size.div_ceil(PAGE_SIZE)).map(|index| cached_page(inode, pages, index)).collect();
    let agrees = |file: &Vec<u8>| {
        file.chunks(PAGE_SIZE as usize).zip(&cached).all(|(own, page)| page.is_none_or(|page| page.starts_with(own)))
    };
    // The guest may have mounted the host's folders anywhere.
    let mut host_paths = path.match_indices('/').map(|(start, _)| Path::new(&path[start..]));
    let from_host = |path: &Path| {
        path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() == size)?;
        std::fs::read(path).ok().filter(agrees)
    };
    let is_whole = !cached.contains(&None);
    if let Some(file) = (!is_whole).then(|| host_paths.find_map(from_host)).flatten() {
        return Some((file, true));
    }
    let mut file = vec![0; size as usize];
    for (own, page) in file.chunks_mut(PAGE_SIZE as usize).zip(cached) {
        if let Some(page) = page {
            own.copy_from_slice(&page[..own.len()]);
        }
    }
    Some((file, is_whole))
}
