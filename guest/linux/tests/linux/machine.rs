//! One boot, with KASLR, which all tests share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{env, fs};

use sysemu_core::{Channel, Input, Machine, Nanos, Stop, Until};
use sysemu_images::{BootOptions, Initramfs, Initrd, LinuxGuest};
use sysemu_linux::{Kernel, Process, Vmi};
use sysemu_pc::{DiskRequest, Pc, PcConfig};

const INIT: &str = "#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp
mkdir /dev/pts; mount -t devpts pts /dev/pts
until [ -e /dev/nvme0n2 ]; do sleep 0.01; done
swapon /dev/nvme0n2; mount -t ext4 /dev/nvme0n1 /mnt; mkdir /mnt/folder
insmod /overlay.ko; mkdir /tmp/empty /layers; mount -t overlay -o lowerdir=/tmp/empty:/bin layers /layers
/layers/busybox sleep 1000 &
sleep 0.1
sed 's/^/@map /' /proc/$!/maps
cut -d ' ' -f 1,2,4 /proc/1/stat /proc/2/stat /proc/$!/stat | sed 's/^/@process /'
grep -w -e vfs_read -e jiffies_64 -e _stext /proc/kallsyms | sed 's/^/@symbol /'
hoarder
";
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
    pub fn shared() -> MutexGuard<'static, Self> {
        static BOOTED: OnceLock<Mutex<Booted>> = OnceLock::new();
        BOOTED.get_or_init(|| Mutex::new(boot())).lock().unwrap_or_else(PoisonError::into_inner)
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

fn boot() -> Booted {
    let folder = tempfile::tempdir().unwrap();
    let build =
        Command::new("sh").args(["-ec", BUILD, env!("CARGO_MANIFEST_DIR")]).current_dir(&folder).output().unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let disk = fs::read(folder.path().join("disk")).unwrap();

    let cache =
        env::var_os("SYSEMU_CACHE").map_or_else(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"), PathBuf::from);
    let linux = LinuxGuest::obtain(&cache, env::var("SYSEMU_MIRROR").ok().as_deref(), &mut |_| {}).unwrap();
    let mut files = Initramfs::default();
    files.file("init", 0o755, INIT).file("bin/busybox", 0o755, linux.busybox().unwrap());
    files.file("bin/hoarder", 0o755, fs::read(folder.path().join("hoarder")).unwrap());
    let overlay = linux.modules().unwrap().into_iter().find(|module| module.name == "overlay").unwrap().bytes;
    files.file("overlay.ko", 0o644, overlay);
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
    pc.boot(&linux.kernel().unwrap().boot_image(&options).unwrap()).unwrap();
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
    Booted { pc, kernel, console }
}
