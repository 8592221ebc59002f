//! One boot of each kernel, with KASLR, which all tests share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{env, fs};

use sysemu_core::{Channel, Input, Machine, Nanos, Stop, Until};
use sysemu_fuzz::quick_or_long;
use sysemu_images::{self as images, BootOptions, Initramfs, Initrd, LinuxGuest};
use sysemu_linux::{Kernel, Process, Vmi};
use sysemu_pc::{DiskRequest, Pc, PcConfig};

const INIT: &str = "#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp
mkdir /dev/pts; mount -t devpts pts /dev/pts
for module in /modules/*; do insmod $module; done
uname -r | sed 's/^/@version /'
until [ -e /dev/nvme0n2 ]; do sleep 0.01; done
swapon /dev/nvme0n2; mount -t ext4 /dev/nvme0n1 /mnt; mkdir /mnt/folder
mkdir /tmp/empty /layers; mount -t overlay -o lowerdir=/tmp/empty:/bin layers /layers
/layers/busybox sleep 1000 &
sleep 0.1
sed 's/^/@map /' /proc/$!/maps
cut -d ' ' -f 1,2,4 /proc/1/stat /proc/2/stat /proc/$!/stat | sed 's/^/@process /'
grep -w -e vfs_read -e jiffies_64 -e _stext /proc/kallsyms | sed 's/^/@symbol /'
hoarder
";
const INIT_WITHOUT_DRIVES: &str = "#!/bin/busybox sh\nexec /bin/hoarder without-drives";
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts");
const BUILD: &str = "gcc -O2 -fno-asynchronous-unwind-tables -c $0/tests/linux/no_tables.c
gcc -O2 -g -pthread -Wl,-z,now $0/tests/linux/hoarder.c no_tables.o -o hoarder
PATH=$PATH:/usr/sbin mke2fs -q -t ext4 -b 4096 disk 16M";
const LIBRARIES: [&str; 2] = ["/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6"];
const STEP: u64 = 1_000_000;
const PATIENCE: u64 = 20_000 * STEP;

/// A machine on which `hoarder.c` has said that it is ready.
pub struct Booted {
    pub pc: Pc,
    pub kernel: Kernel,
    console: String,
}

impl Booted {
    /// The default kernel.
    pub fn shared() -> MutexGuard<'static, Self> {
        static BOOTED: OnceLock<Mutex<Booted>> = OnceLock::new();
        lock(BOOTED.get_or_init(|| boot(&ready_guest(env::var("SYSEMU_MIRROR").ok().as_deref()), None)))
    }

    /// That, and in a long test the kernel of each Debian suite.
    pub fn each() -> impl Iterator<Item = MutexGuard<'static, Self>> {
        static BOOTED: OnceLock<Vec<Mutex<Booted>>> = OnceLock::new();
        let others = BOOTED.get_or_init(|| {
            let mirrors = quick_or_long(false, true).then(|| shell(&format!("{SCRIPTS}/debian-kernels"), ".".as_ref()));
            mirrors.iter().flat_map(|list| list.lines()).map(|mirror| boot(&ready_guest(Some(mirror)), None)).collect()
        });
        std::iter::once_with(Self::shared).chain(others.iter().map(lock))
    }

    /// In a long test, a kernel without ORC. It is built once, and has no drivers.
    pub fn with_frame_pointers() -> impl Iterator<Item = MutexGuard<'static, Self>> {
        static BOOTED: OnceLock<Mutex<Booted>> = OnceLock::new();
        let build_and_boot = || {
            let folder = cache().join("frame-pointer-kernel");
            fs::create_dir_all(&folder).unwrap();
            shell(&format!("[ -f bzImage ] || {SCRIPTS}/build-frame-pointer-kernel"), &folder);
            boot(&ready_guest(None), Some(images::Kernel::read(&folder.join("bzImage")).unwrap()))
        };
        (0..quick_or_long(0, 1)).map(move |_| lock(BOOTED.get_or_init(build_and_boot)))
    }

    pub fn guest(&self) -> Vmi<'_> {
        self.kernel.guest(&self.pc.processor().state)
    }

    pub fn ram(&self) -> &[u8] {
        self.pc.processor().state.memory.bytes()
    }

    pub fn process(&self, name: &str) -> Process {
        self.guest().processes().into_iter().find(|process| process.name == name).unwrap()
    }

    /// The words of each line that the guest printed after `prefix`.
    pub fn printed(&self, prefix: &str) -> Vec<Vec<&str>> {
        let lines = self.console.lines().filter_map(|line| line.strip_prefix(prefix));
        let lines: Vec<_> = lines.map(|line| line.split_whitespace().collect()).collect();
        assert!(!lines.is_empty(), "{}", self.console);
        lines
    }

    pub fn step(&mut self) {
        self.pc.run(Until::time(Nanos(self.pc.now().0 + 1)), None);
    }
}

fn lock(booted: &'static Mutex<Booted>) -> MutexGuard<'static, Booted> {
    let booted = booted.lock().unwrap_or_else(PoisonError::into_inner);
    println!("on Linux {}", booted.kernel.version());
    booted
}

fn shell(script: &str, folder: &Path) -> String {
    let output =
        Command::new("sh").args(["-ec", script, env!("CARGO_MANIFEST_DIR")]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn cache() -> PathBuf {
    env::var_os("SYSEMU_CACHE").map_or_else(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"), PathBuf::from)
}

fn ready_guest(mirror: Option<&str>) -> LinuxGuest {
    LinuxGuest::obtain(&cache(), mirror, &mut |_| {}).unwrap()
}

fn boot(linux: &LinuxGuest, without_drives: Option<images::Kernel>) -> Mutex<Booted> {
    let folder = tempfile::tempdir().unwrap();
    shell(BUILD, folder.path());
    let disk = fs::read(folder.path().join("disk")).unwrap();

    let (image, init) =
        without_drives.map_or_else(|| (linux.kernel().unwrap(), INIT), |image| (image, INIT_WITHOUT_DRIVES));
    let mut files = Initramfs::default();
    files.file("init", 0o755, init).file("bin/busybox", 0o755, linux.busybox().unwrap());
    files.file("bin/hoarder", 0o755, fs::read(folder.path().join("hoarder")).unwrap());
    let overlay = linux.modules().unwrap().into_iter().filter(|module| module.name == "overlay");
    for (index, module) in overlay.chain(linux.drive_modules().unwrap()).enumerate() {
        files.file(&format!("modules/{index:02}.ko"), 0o644, module.bytes);
    }
    for path in ["proc", "dev", "tmp", "mnt"] {
        files.directory(path, 0o755);
    }
    for path in LIBRARIES {
        files.file(path, 0o755, fs::read(path).unwrap());
    }

    let config = PcConfig { disk_bytes: disk.len() as u64, swap_bytes: 8 << 20, ..PcConfig::default() };
    let command_line = &LinuxGuest::COMMAND_LINE.replace("nokaslr", "console=ttyS0");
    let options =
        BootOptions { memory_size: config.memory_bytes, initrd: Some(&Initrd::from(&files)), command_line, seed: 1 };
    let mut pc = Pc::new(&config).unwrap();
    pc.boot(&image.boot_image(&options).unwrap()).unwrap();
    sysemu_jit::install(pc.processors_mut()[0], sysemu_jit::Settings::for_machine(1));
    let kernel = Kernel::find(pc.processor().state.memory.bytes()).unwrap();

    let mut console = String::new();
    while !console.contains("ready\r\n") {
        let stop = pc.run(Until::time(Nanos(pc.now().0 + STEP)), None);
        assert!(!matches!(stop, Stop::Halt(_)) && pc.now().0 < PATIENCE, "{stop:?} after\n{console}");
        for output in pc.take_output() {
            if output.channel == Channel::Serial {
                console += &String::from_utf8_lossy(&output.bytes);
            } else if output.channel == Channel::Disk {
                let request = DiskRequest::parse(&output.bytes).unwrap();
                let bytes = disk[request.offset as usize..][..request.length as usize].to_vec();
                pc.input(&Input { processor: 0, channel: Channel::Disk, bytes }, 0);
            }
        }
    }
    pc.run(Until::time(Nanos(pc.now().0 + STEP)), None);
    Mutex::new(Booted { pc, kernel, console })
}
