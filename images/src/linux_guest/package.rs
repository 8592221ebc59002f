//! Takes the guest's files out of Debian packages.

use std::collections::HashMap;
use std::io::{self, Read};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use super::error::GuestError;
use super::store::Files;
use crate::compression::Compression;

pub const KERNEL_FILE: &str = "vmlinuz";
pub const BUSYBOX_FILE: &str = "busybox";
pub const MODULE_SUFFIX: &str = ".ko";
/// Starts the file name of a module that only a machine with drives loads. No module's own name has a hyphen.
pub const DRIVE_MODULE_PREFIX: &str = "drive-";

const MODULES: [&str; 4] = ["virtio_pci", "virtio_net", "virtiofs", "overlay"];
const DRIVE_MODULES: [&str; 2] = ["nvme", "ext4"];

/// The kernel, busybox, and the modules in the order in which they load.
pub fn guest_files(packages: &Files) -> Result<Files, GuestError> {
    let mut found = files_in(packages, stored_name)?;
    let mut files = Files::new();
    for (name, description) in [(KERNEL_FILE, "kernel"), (BUSYBOX_FILE, "busybox")] {
        files.push((name.into(), found.remove(name).ok_or(GuestError::Missing(description))?));
    }
    files.extend(module_files(&mut |file| Ok(found.remove(file)))?);
    Ok(files)
}

/// Gives up the module with this file name, once.
pub type TakeModule<'a> = dyn FnMut(&str) -> io::Result<Option<Vec<u8>>> + 'a;

/// The modules that the guest needs, in the order in which they load.
pub fn module_files(take: &mut TakeModule) -> Result<Files, GuestError> {
    let mut files = Files::new();
    for (prefix, names) in [("", &MODULES[..]), (DRIVE_MODULE_PREFIX, &DRIVE_MODULES)] {
        let mut modules = Files::new();
        for &name in names {
            add_module(name, take, &mut modules)
                .map_err(|cause| GuestError::Package { package: name.into(), cause })?;
        }
        files.extend(modules.into_iter().map(|(name, module)| (format!("{prefix}{name}"), module)));
    }
    Ok(files)
}

/// The regular files in `packages` to whose path `rename` gives a name.
pub fn files_in(
    packages: &Files,
    rename: impl Fn(&str) -> Option<String>,
) -> Result<HashMap<String, Vec<u8>>, GuestError> {
    let mut found = HashMap::new();
    for (name, package) in packages {
        collect(package, &rename, &mut found).map_err(|cause| GuestError::Package { package: name.clone(), cause })?;
    }
    Ok(found)
}

/// A package is an `ar` archive, with the files in its member `data.tar`, which may be compressed.
fn collect(
    package: &[u8],
    rename: impl Fn(&str) -> Option<String>,
    found: &mut HashMap<String, Vec<u8>>,
) -> io::Result<()> {
    let archive = ArchiveFile::parse(package).map_err(io::Error::other)?;
    let member = archive.members().map_while(Result::ok).find(|member| member.name().starts_with(b"data.tar"));
    let data = member.ok_or_else(|| io::Error::other("it has no data"))?.data(package).map_err(io::Error::other)?;
    let reader = Compression::detect(data).map_or(Ok(Box::new(data) as Box<dyn Read>), |format| format.reader(data))?;
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        let name = rename(&String::from_utf8_lossy(&entry.path_bytes()));
        if let Some(name) = name.filter(|_| entry.header().entry_type().is_file()) {
            let mut contents = Vec::new();
            entry.read_to_end(&mut contents)?;
            found.insert(name, contents);
        }
    }
    Ok(())
}

/// The name in the cache of a file that we may want.
pub fn stored_name(path: &str) -> Option<String> {
    let (folder, name) = path.rsplit_once('/')?;
    if name == KERNEL_FILE || name.starts_with("vmlinuz-") {
        Some(KERNEL_FILE.into())
    } else if name == BUSYBOX_FILE && folder.ends_with("bin") {
        Some(BUSYBOX_FILE.into())
    } else {
        let (module, _) = name.split_once(MODULE_SUFFIX)?;
        module.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)).then(|| module_file(module))
    }
}

fn module_file(name: &str) -> String {
    name.replace('-', "_") + MODULE_SUFFIX
}

/// Moves a module to `files` after its dependencies. One that cannot be taken is built in, or there already.
fn add_module(name: &str, take: &mut TakeModule, files: &mut Files) -> io::Result<()> {
    let file = module_file(name);
    let Some(mut module) = take(&file)? else { return Ok(()) };
    if let Some(format) = Compression::detect(&module) {
        module = format.unpack(&module)?;
    }
    let elf = object::File::parse(&module[..]).map_err(io::Error::other)?;
    let information = elf.section_by_name(".modinfo").and_then(|section| section.data().ok()).unwrap_or_default();
    for dependency in String::from_utf8_lossy(information).split('\0').flat_map(dependencies) {
        add_module(&dependency, take, files)?;
    }
    files.push((file, module));
    Ok(())
}

/// The modules that a field of `.modinfo` asks for. A soft dependency names an algorithm, such as `crypto-crc32c`, whose
/// portable module ends in `_generic`.
fn dependencies(field: &str) -> Vec<String> {
    if let Some(names) = field.strip_prefix("softdep=pre:") {
        let earlier = names.split_whitespace().take_while(|&name| name != "post:");
        earlier.flat_map(|name| [name.into(), format!("{}_generic", name.trim_start_matches("crypto-"))]).collect()
    } else {
        field.strip_prefix("depends=").into_iter().flat_map(|names| names.split(',')).map(String::from).collect()
    }
}
