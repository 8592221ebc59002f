//! The files that a guest has written to its RAM.

use std::path::{Component, Path};

use crate::files::{REGULAR_FILE, TYPE_BITS, cached_page, inode_paths};
use crate::guest::Vmi;
use crate::raw::{Object, PAGE_SIZE, Pages, xarray_entry};

/// Where the ready guest keeps what only sysemu needs.
pub const PRIVATE_FOLDER: &str = "/.sysemu";
/// It is made once the guest has been given its files.
pub const START_FILE: &str = "/.sysemu/started";

const TMPFS_MAGIC: u64 = 0x0102_1994;
const LINK: u64 = 0o120_000;
const MAX_LINK_BYTES: u64 = 4096;
/// The kernel keeps a flag of its own above these.
const NANOSECOND_BITS: u64 = (1 << 30) - 1;

/// A file that was made or changed after [`START_FILE`].
#[derive(Clone)]
pub struct WrittenFile<'a> {
    /// Absolute, and without `..`.
    pub path: String,
    pub is_executable: bool,
    inode: Object<'a>,
}

pub enum WrittenContents<'a> {
    Link(String),
    /// The offset and bytes of each page that is no hole.
    Regular {
        size: u64,
        pages: Vec<(u64, &'a [u8])>,
    },
}

impl<'a> Vmi<'a> {
    /// By path. `None` if the guest has no [`START_FILE`].
    pub fn written_files(&self) -> Option<Vec<WrittenFile<'a>>> {
        let systems = self.space.global("list_head", "super_blocks")?.list("super_block", "s_list");
        let lists =
            systems.filter(|it| it.number("s_magic") == Some(TMPFS_MAGIC)).filter_map(|it| it.field("s_inodes"));
        let is_file = |inode: &Object| {
            inode.number("i_nlink") > Some(0)
                && inode.number("i_mode").is_some_and(|it| matches!(it & TYPE_BITS, REGULAR_FILE | LINK))
        };
        let inodes = lists.flat_map(|head| head.list("inode", "i_sb_list")).filter(is_file);
        let mut files: Vec<_> = inodes.flat_map(|inode| inode_paths(inode).map(move |path| (path, inode))).collect();
        let start = files.iter().find(|(path, _)| path == START_FILE)?.1;
        // Numbers tell what is new even if the program has set the clock back.
        let is_newer = |inode: Object| {
            inode.number("i_sb") == start.number("i_sb") && inode.number("i_ino") > start.number("i_ino")
        };
        files.retain(|&(ref path, inode)| {
            let mut parts = Path::new(path).components();
            let is_plain =
                parts.next() == Some(Component::RootDir) && parts.all(|it| matches!(it, Component::Normal(_)));
            is_plain
                && !Path::new(path).starts_with(PRIVATE_FOLDER)
                && (is_newer(inode) || changed(inode) >= changed(start))
        });
        files.sort_by(|a, b| a.0.cmp(&b.0));
        let is_executable = |inode: Object| inode.number("i_mode").is_some_and(|mode| mode & 0o100 != 0);
        Some(
            files
                .into_iter()
                .map(|(path, inode)| WrittenFile { path, is_executable: is_executable(inode), inode })
                .collect(),
        )
    }
}

impl<'a> WrittenFile<'a> {
    /// `None` if a part of it is in swap.
    pub fn contents(&self) -> Option<WrittenContents<'a>> {
        let (inode, all) = (self.inode, Pages::new(self.inode.space)?);
        let (size, cache) = (inode.number("i_size")?, inode.field("i_mapping->i_pages")?);
        if inode.number("i_mode")? & TYPE_BITS == LINK {
            let short =
                inode.number("i_link").filter(|&text| text != 0).map(|it| inode.space.memory.text(it, MAX_LINK_BYTES));
            let long = || Some(String::from_utf8_lossy(cached_page(inode, all, 0)?.get(..size as usize)?).into());
            return short.or_else(long).map(WrittenContents::Link);
        }
        let page = |index: u64| {
            let length = (size - index * PAGE_SIZE).min(PAGE_SIZE) as usize;
            Some((index * PAGE_SIZE, &cached_page(inode, all, index)?[..length]))
        };
        let held = (0..size.div_ceil(PAGE_SIZE)).filter(|&index| xarray_entry(cache, index).is_some());
        // The count of its blocks ends the search through a sparse file.
        let count = inode.number("i_blocks")? / (PAGE_SIZE / 512);
        Some(WrittenContents::Regular { size, pages: held.take(count as usize).map(page).collect::<Option<_>>()? })
    }
}

/// The members were renamed in Linux 6.6, and again in 6.11.
fn changed(inode: Object) -> Option<(u64, u64)> {
    let old = inode.field("i_ctime").or_else(|| inode.field("__i_ctime"));
    let old = old.and_then(|time| time.number("tv_sec").zip(time.number("tv_nsec")));
    old.or_else(|| Some((inode.number("i_ctime_sec")?, inode.number("i_ctime_nsec")? & NANOSECOND_BITS)))
}
