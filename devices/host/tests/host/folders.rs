use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use sysemu_host::{FolderServer, Shares};
use tempfile::TempDir;

const ROOT: u64 = 1;
const LOOKUP: u32 = 1;
const READLINK: u32 = 5;
const UNLINK: u32 = 10;
const READ: u32 = 15;
const WRITE: u32 = 16;
const READDIR: u32 = 28;

/// A system root whose `usr` holds a file and a link to `private`, which is not shared.
fn system() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (folder, text) in [("usr", "shared"), ("private", "hidden")] {
        fs::create_dir(root.path().join(folder)).unwrap();
        fs::write(root.path().join(folder).join("file"), text).unwrap();
    }
    symlink("../private", root.path().join("usr/folder-link")).unwrap();
    symlink("../private/file", root.path().join("usr/file-link")).unwrap();
    root
}

struct Client(FolderServer);

impl Client {
    fn of_system(root: &Path) -> Self {
        let mut shares = Shares::default();
        shares.add_system(root).unwrap();
        Client(FolderServer::new(shares))
    }

    fn call(&mut self, opcode: u32, node: u64, body: &[u8]) -> Result<Vec<u8>, i32> {
        let length = 40 + body.len() as u32;
        let request = [&length.to_le_bytes()[..], &opcode.to_le_bytes(), &[9; 8], &node.to_le_bytes(), &[0; 16], body];
        let reply = self.0.answer(&request.concat());
        assert_eq!((&reply[..4], &reply[8..16]), (&(reply.len() as u32).to_le_bytes()[..], &[9; 8][..]));
        match i32::from_le_bytes(reply[4..8].try_into().unwrap()) {
            0 => Ok(reply[16..].to_vec()),
            error => Err(-error),
        }
    }

    fn look_up(&mut self, folder: u64, name: &str) -> Option<u64> {
        let entry = self.call(LOOKUP, folder, &[name.as_bytes(), b"\0"].concat()).ok()?;
        Some(u64::from_le_bytes(entry[..8].try_into().unwrap())).filter(|&node| node != 0)
    }

    fn walk(&mut self, path: &str) -> Option<u64> {
        path.split('/').skip(1).try_fold(ROOT, |folder, name| self.look_up(folder, name))
    }

    fn read(&mut self, opcode: u32, node: u64, offset: u64, size: u32) -> Result<Vec<u8>, i32> {
        self.call(opcode, node, &[&[0; 8], &offset.to_le_bytes()[..], &size.to_le_bytes(), &[0; 20]].concat())
    }

    /// Lists a folder one entry at a time.
    fn list(&mut self, node: u64) -> Vec<String> {
        let entries = (0..).map(|offset| self.read(READDIR, node, offset, 40).unwrap());
        let name = |entry: Vec<u8>| String::from_utf8(entry[24..][..entry[16].into()].to_vec()).unwrap();
        entries.take_while(|entry| !entry.is_empty()).map(name).collect()
    }
}

#[test]
fn system_folders_are_listed_and_read_but_never_changed() {
    let root = system();
    let mut client = Client::of_system(root.path());
    let (usr, file) = (client.walk("/usr").unwrap(), client.walk("/usr/file").unwrap());
    assert_eq!(client.list(ROOT), [".", "..", "usr"]);
    assert_eq!(client.list(usr), [".", "..", "file", "file-link", "folder-link"]);
    assert_eq!((client.call(WRITE, file, &[0; 48]), client.call(UNLINK, usr, b"file\0")), (Err(30), Err(30)));
    assert_eq!(client.read(READ, file, 1, 100).unwrap(), b"hared");
}

#[test]
fn neither_links_nor_dots_nor_slashes_lead_out() {
    let root = system();
    let mut client = Client::of_system(root.path());
    let [usr, folder_link, file_link] =
        ["/usr", "/usr/folder-link", "/usr/file-link"].map(|path| client.walk(path).unwrap());
    assert_eq!(client.call(READLINK, file_link, &[]).unwrap(), b"../private/file");
    assert!(client.read(READ, file_link, 0, 100).is_err() && client.read(READDIR, folder_link, 0, 100).is_err());
    for (folder, name) in
        [(ROOT, "private"), (usr, ".."), (usr, "../private"), (usr, "folder-link/file"), (folder_link, "file")]
    {
        assert_eq!(client.look_up(folder, name), None, "{name}");
    }
}

#[test]
fn a_folder_that_becomes_a_link_is_not_followed() {
    let root = system();
    let mut client = Client::of_system(root.path());
    let file = client.walk("/usr/file").unwrap();
    fs::remove_dir_all(root.path().join("usr")).unwrap();
    symlink("private", root.path().join("usr")).unwrap();
    assert!(client.read(READ, file, 0, 100).is_err());
}

#[test]
fn an_included_file_does_not_bring_its_neighbours() {
    let root = system();
    let usr = root.path().canonicalize().unwrap().join("usr");
    let mut shares = Shares::default();
    shares.include(&usr.join("file")).unwrap();
    assert!(shares.include(&usr.join("missing")).unwrap_err().to_string().contains("missing"));
    assert!(shares.add_system(&usr).unwrap_err().to_string().contains("has no usr"));
    let mut client = Client(FolderServer::new(shares));
    let usr = client.walk(usr.to_str().unwrap()).unwrap();
    assert_eq!((client.list(usr).join(" "), client.look_up(usr, "file-link")), (". .. file".into(), None));
}

#[test]
fn a_new_server_knows_the_nodes_of_an_old_one() {
    let root = system();
    let file = Client::of_system(root.path()).walk("/usr/file").unwrap();
    assert_eq!(Client::of_system(root.path()).read(READ, file, 0, 100).unwrap(), b"shared");
}

#[test]
fn random_requests_get_well_formed_replies() {
    let root = system();
    let mut client = Client::of_system(root.path());
    let known = ["/usr", "/usr/file", "/usr/file-link", "/usr/folder-link"].map(|path| client.walk(path).unwrap());
    let nodes = [&known[..], &[ROOT, 77]].concat();
    for round in 0..5000u64 {
        let noise = xxhash_rust::xxh3::xxh3_128(&round.to_le_bytes()).to_le_bytes().repeat(3);
        let body = &noise[..usize::from(noise[2] % 48)];
        // `call` checks the header of each reply.
        client.call(u32::from(noise[0] % 50), nodes[usize::from(noise[1]) % nodes.len()], body).ok();
        assert!(client.0.answer(body).len() >= 16);
    }
}
