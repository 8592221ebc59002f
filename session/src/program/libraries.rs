//! Finds the loader and the shared libraries that a host program needs, without running it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, elf};
use sysemu_text::Escaped;

use crate::host::Host;

/// Searched after the folders of `/etc/ld.so.conf`.
const DEFAULT_FOLDERS: [&str; 8] = [
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib32",
    "/usr/lib32",
    "/lib",
    "/usr/lib",
];

/// What an ELF file asks of the loader.
#[derive(Default)]
struct Needs {
    machine: u16,
    /// Whether it is a library or a loader, and so neither a program nor any other ELF file.
    is_shared_object: bool,
    has_entry: bool,
    interpreter: Option<PathBuf>,
    libraries: Vec<PathBuf>,
    search_path: Vec<PathBuf>,
}

impl Needs {
    fn is_loader(&self) -> bool {
        self.is_shared_object && self.has_entry && self.interpreter.is_none() && self.libraries.is_empty()
    }
}

/// The guest paths of the loader and of every library that `program` needs, directly or not.
pub fn needed_by(program: &Path, host: &Host, library_path: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let main = read_needs(program, host)?;
    if ![elf::EM_X86_64, elf::EM_386].contains(&main.machine) {
        bail!(
            "{} is built for {}, and the guest runs x86; build it for x86-64",
            program.display(),
            machine_name(main.machine)
        );
    }
    let mut found = Vec::new();
    if let Some(loader) = &main.interpreter {
        if !host.locate(loader).is_file() {
            bail!(
                "{} needs the loader {}, which is missing; install it, or pass --sysroot",
                program.display(),
                loader.display()
            );
        }
        // The name is the program's own word, and must not bring just any file of the host into the guest.
        ensure!(
            read_needs(loader, host).is_ok_and(|it| it.is_loader() && it.machine == main.machine),
            "{} names {} as its loader, and that is none; link it with the right --dynamic-linker",
            program.display(),
            Escaped(loader.as_os_str().as_bytes())
        );
        found.push(loader.clone());
    }
    let mut shared_folders = [&main.search_path[..], library_path].concat();
    shared_folders.extend(configured_folders(Path::new("/etc/ld.so.conf"), host, 0));
    shared_folders.extend(DEFAULT_FOLDERS.map(PathBuf::from));

    let machine = main.machine;
    let mut seen: HashSet<PathBuf> = found.iter().filter_map(|loader| Some(loader.file_name()?.into())).collect();
    let mut pending = vec![(program.to_owned(), main)];
    while let Some((user, needs)) = pending.pop() {
        for name in needs.libraries.iter().filter(|&name| seen.insert(name.clone())) {
            let candidates = needs.search_path.iter().chain(&shared_folders).map(|folder| folder.join(name));
            let library = candidates
                .filter_map(|path| read_needs(&path, host).ok().map(|needs| (path, needs)))
                .find(|(_, needs)| needs.is_shared_object && needs.machine == machine)
                .with_context(|| {
                    let (user, name) = (user.display(), Escaped(name.as_os_str().as_bytes()));
                    format!("{user} needs the library {name}, which was not found; install it, or name its folder in LD_LIBRARY_PATH")
                })?;
            found.push(library.0.clone());
            pending.push(library);
        }
    }
    Ok(found)
}

fn read_needs(path: &Path, host: &Host) -> Result<Needs> {
    // Opening a pipe would wait for ever.
    ensure!(host.locate(path).is_file(), "{} is not a file", path.display());
    let file = fs::File::open(host.locate(path)).with_context(|| format!("cannot read {}", path.display()))?;
    let data = object::ReadCache::new(file);
    let real_path = host.follow_links(path);
    let origin = real_path.parent().unwrap_or(path);
    match FileKind::parse(&data) {
        Ok(FileKind::Elf64) => parse::<elf::FileHeader64<Endianness>>(&data, origin),
        Ok(FileKind::Elf32) => parse::<elf::FileHeader32<Endianness>>(&data, origin),
        _ => bail!("{} is neither a Linux program (ELF) nor a script that starts with #!", path.display()),
    }
    .with_context(|| format!("{} is a damaged ELF file", path.display()))
}

/// Uses program headers only, as the loader does: a stripped file may have no sections.
fn parse<'a, Elf: FileHeader<Endian = Endianness>>(data: impl object::ReadRef<'a>, origin: &Path) -> Result<Needs> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let segments = header.program_headers(endian, data)?;
    let mut needs = Needs { machine: header.e_machine(endian), ..Needs::default() };
    let mut entries: &[Elf::Dyn] = &[];
    for segment in segments {
        needs.interpreter = segment.interpreter(endian, data)?.map(path_of).or(needs.interpreter);
        entries = segment.dynamic(endian, data)?.unwrap_or(entries);
    }
    let values = |tag| entries.iter().filter(move |it| it.tag32(endian) == Some(tag)).map(|it| it.d_val(endian).into());
    let is_program = values(elf::DT_FLAGS_1).any(|flags: u64| flags & u64::from(elf::DF_1_PIE) != 0);
    needs.is_shared_object = header.e_type(endian) == elf::ET_DYN && !is_program;
    needs.has_entry = header.e_entry(endian).into() != 0;
    let Some((address, size)) = values(elf::DT_STRTAB).zip(values(elf::DT_STRSZ)).next() else { return Ok(needs) };
    let table = segments.iter().find_map(|segment| segment.data_range(endian, data, address, size).ok()?);
    let table = table.context("its string table is missing")?;
    let string = |offset: u64| table.get(offset as usize..).unwrap_or_default().split(|&byte| byte == 0).next();

    needs.libraries = values(elf::DT_NEEDED).filter_map(string).map(path_of).collect();
    for list in values(elf::DT_RUNPATH).chain(values(elf::DT_RPATH)).filter_map(string) {
        let origin = origin.to_string_lossy();
        let list = String::from_utf8_lossy(list).replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
        needs.search_path.extend(std::env::split_paths(&list));
    }
    Ok(needs)
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The folders that an `ld.so.conf` file lists, with those of the files that it includes.
fn configured_folders(file: &Path, host: &Host, depth: u32) -> Vec<PathBuf> {
    const MAX_DEPTH: u32 = 3;
    let mut folders = Vec::new();
    for line in fs::read_to_string(host.locate(file)).unwrap_or_default().lines().map(str::trim) {
        match line.strip_prefix("include ").map(|pattern| Path::new("/etc").join(pattern.trim())) {
            Some(pattern) if depth < MAX_DEPTH => {
                let files = host.list(pattern.parent().unwrap_or(&pattern)).unwrap_or_default();
                let matcher = glob::Pattern::new(&pattern.to_string_lossy()).unwrap_or_default();
                for included in files.iter().filter(|path| matcher.matches_path(path)) {
                    folders.extend(configured_folders(included, host, depth + 1));
                }
            }
            _ if line.starts_with('/') => folders.push(line.into()),
            _ => {}
        }
    }
    folders
}

fn machine_name(machine: u16) -> String {
    let names = [
        (elf::EM_AARCH64, "AArch64"),
        (elf::EM_ARM, "ARM"),
        (elf::EM_AVR, "AVR"),
        (elf::EM_LOONGARCH, "LoongArch"),
        (elf::EM_MIPS, "MIPS"),
        (elf::EM_PPC, "PowerPC"),
        (elf::EM_PPC64, "PowerPC64"),
        (elf::EM_RISCV, "RISC-V"),
        (elf::EM_S390, "s390"),
    ];
    names
        .iter()
        .find(|(known, _)| *known == machine)
        .map_or(format!("ELF machine {machine}"), |(_, name)| (*name).into())
}
