//! Answers the guest's FUSE requests from the shares.

use std::collections::HashMap;
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::shares::{Kind, Shares};
use super::wire::{self, Body, Errno, Request};

const ROOT_NODE: u64 = 1;
/// Whatever the guest reads ahead enters the recording too.
const MAX_READAHEAD: u32 = 32 << 10;
const MAX_READ: u32 = 1 << 20;

const LOOKUP: u32 = 1;
const GETATTR: u32 = 3;
const READLINK: u32 = 5;
const READ: u32 = 15;
const STATFS: u32 = 17;
const INIT: u32 = 26;
const READDIR: u32 = 28;
const DESTROY: u32 = 38;
/// SETATTR, SYMLINK, MKNOD, MKDIR, UNLINK, RMDIR, RENAME, LINK, WRITE, SETXATTR, REMOVEXATTR, CREATE, FALLOCATE
/// and RENAME2.
const CHANGES: [u32; 14] = [4, 6, 8, 9, 10, 11, 12, 13, 16, 21, 24, 35, 43, 45];

/// A node's number is a hash of its path, so that a run can go on from a recording with another server.
fn node_of(path: &Path) -> u64 {
    match path.parent() {
        None => ROOT_NODE,
        Some(_) => (xxhash_rust::xxh3::xxh3_64(path.as_os_str().as_bytes()) >> 1).max(ROOT_NODE + 1),
    }
}

/// A read-only FUSE file system. It keeps no file open: OPEN is declined, which tells Linux to do without.
pub struct FolderServer {
    shares: Shares,
    paths: HashMap<u64, PathBuf>,
    /// Whether `paths` holds every node that the guest can know.
    knows_all_nodes: bool,
    /// The folder being listed, which takes the guest several requests.
    listing: (u64, Vec<(OsString, Kind)>),
}

impl Default for FolderServer {
    /// Serves an empty tree.
    fn default() -> Self {
        Self::new(Shares::default())
    }
}

impl FolderServer {
    /// A server for these shares.
    pub fn new(shares: Shares) -> Self {
        let paths = HashMap::from([(ROOT_NODE, PathBuf::from("/"))]);
        FolderServer { shares, paths, knows_all_nodes: false, listing: Default::default() }
    }

    /// The reply to one request. A malformed request gets an error reply.
    pub fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        wire::reply(request, Request::parse(request).and_then(|request| self.serve(&request)))
    }

    fn serve(&mut self, request: &Request) -> Result<Body, Errno> {
        match request.opcode {
            INIT => {
                self.knows_all_nodes = true;
                Ok(Body::init(MAX_READAHEAD))
            }
            DESTROY => Ok(Body::default()),
            STATFS => Ok(Body::file_system()),
            LOOKUP | GETATTR | READLINK | READ | READDIR => {
                let path = self.path_of(request.node)?;
                self.serve_node(request, &path)
            }
            opcode if CHANGES.contains(&opcode) => Err(Errno::ReadOnly),
            _ => Err(Errno::NotImplemented),
        }
    }

    fn serve_node(&mut self, request: &Request, path: &Path) -> Result<Body, Errno> {
        match request.opcode {
            LOOKUP => self.look_up(path, request.body),
            GETATTR => Ok(Body::attributes(request.node, &self.shares.attributes(path)?)),
            READLINK => Ok(Body(self.shares.read_link(path)?)),
            READ => {
                let (offset, size) = request.extent()?;
                Ok(Body(self.shares.read(path, offset, size.min(MAX_READ).into())?))
            }
            _ => self.list(request, path),
        }
    }

    fn path_of(&mut self, node: u64) -> Result<PathBuf, Errno> {
        if !self.paths.contains_key(&node) && !self.knows_all_nodes {
            self.learn_all_nodes();
        }
        self.paths.get(&node).cloned().ok_or(Errno::Stale)
    }

    /// Walks the shares once, for a guest that mounted them before this server existed.
    fn learn_all_nodes(&mut self) {
        let mut folders = vec![PathBuf::from("/")];
        while let Some(folder) = folders.pop() {
            for (name, kind) in self.shares.list(&folder).unwrap_or_default() {
                let path = folder.join(name);
                folders.extend((kind == Kind::Folder).then(|| path.clone()));
                self.paths.insert(node_of(&path), path);
            }
        }
        self.knows_all_nodes = true;
    }

    fn look_up(&mut self, folder: &Path, name: &[u8]) -> Result<Body, Errno> {
        let name = CStr::from_bytes_until_nul(name).map_err(|_| Errno::Invalid)?.to_bytes();
        if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
            return Err(Errno::Invalid);
        }
        let path = folder.join(OsStr::from_bytes(name));
        match self.shares.attributes(&path).map_err(Errno::from) {
            Ok(attributes) => {
                let node = node_of(&path);
                self.paths.insert(node, path);
                Ok(Body::entry(node, &attributes))
            }
            Err(Errno::NoEntry) => Ok(Body::no_entry()),
            Err(errno) => Err(errno),
        }
    }

    fn list(&mut self, request: &Request, folder: &Path) -> Result<Body, Errno> {
        let (offset, size) = request.extent()?;
        if self.listing.0 != request.node {
            let dots = [".", ".."].map(|name| (name.into(), Kind::Folder));
            self.listing = (request.node, dots.into_iter().chain(self.shares.list(folder)?).collect());
        }
        let mut body = Body::default();
        for ((name, kind), next_offset) in self.listing.1.iter().zip(1..).skip(offset.try_into().unwrap_or(usize::MAX))
        {
            let entry = Body::folder_entry(node_of(&folder.join(name)), next_offset, name.as_bytes(), *kind);
            if body.0.len() + entry.0.len() > size as usize {
                break;
            }
            body.0.extend(entry.0);
        }
        Ok(body)
    }
}
