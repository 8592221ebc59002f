//! What to run, and how.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use sysemu_host::{DiskImage, Forward};
use sysemu_pc::PcConfig;
use sysemu_replay::{Destination, Engine, TimeExpr};
use sysemu_taint::Settings;
use sysemu_x86::CpuLevel;

use crate::cache;
use crate::console::Console;
use crate::invocation::Invocation;
use crate::motes::Motes;
use crate::script::Script;

/// A PC's hardware.
#[derive(Clone, Debug)]
pub struct Hardware {
    pub memory_bytes: u64,
    pub cpu: CpuLevel,
    pub cpus: u8,
    /// A raw image, which is never written to.
    pub disk: Option<PathBuf>,
    /// The size of the swap drive, or zero for none.
    pub swap_bytes: u64,
    /// The ports of the guest that the host can reach.
    pub forwards: Vec<Forward>,
}

impl Hardware {
    pub(crate) fn open_disk(&self) -> Result<Option<DiskImage>> {
        Ok(self.disk.as_deref().map(DiskImage::open).transpose()?)
    }

    /// Linux's name for the volume that holds the disk's files, if there is a disk.
    pub(crate) fn root_device(&self) -> Result<Option<String>> {
        let partition = |disk: DiskImage| disk.root_partition().map_or(String::new(), |number| format!("p{number}"));
        Ok(self.open_disk()?.map(|disk| format!("/dev/nvme0n1{}", partition(disk))))
    }

    /// The PC with this hardware.
    pub(crate) fn pc(&self) -> Result<PcConfig> {
        let Self { memory_bytes, cpu, cpus, swap_bytes, .. } = *self;
        let disk_bytes = self.open_disk()?.map_or(0, |disk| disk.size());
        let config = PcConfig { memory_bytes, cpu, cpus, disk_bytes, swap_bytes, ..PcConfig::default() };
        config.validate()?;
        Ok(config)
    }
}

impl Default for Hardware {
    fn default() -> Self {
        let PcConfig { memory_bytes, cpu, cpus, .. } = Default::default();
        Self { memory_bytes, cpu, cpus, disk: None, swap_bytes: 0, forwards: Vec::new() }
    }
}

/// What the ready Linux guest takes from the host.
#[derive(Clone, Debug, Default)]
pub struct LinuxOptions {
    /// Files and folders for the guest.
    pub include: Vec<PathBuf>,
    /// Where system files come from, in place of the host's root.
    pub sysroot: Option<PathBuf>,
    /// A Debian mirror, in place of the host's package sources.
    pub mirror: Option<String>,
    /// A kernel of the user's own, in place of the distribution's.
    pub kernel: Option<PathBuf>,
    /// More for the kernel's command line.
    pub append: Option<String>,
}

/// A kernel of the user's own.
#[derive(Clone, Debug)]
pub struct OwnKernel {
    pub kernel: PathBuf,
    pub initrd: Option<PathBuf>,
    /// Without one, Linux gets that of the ready guest.
    pub command_line: Option<String>,
}

/// What a run starts from.
#[derive(Clone, Debug)]
pub enum Workload {
    /// The distribution's kernel and busybox, from the boot cache.
    Linux(Hardware, LinuxOptions),
    /// One of the host's programs in that guest.
    Program(Hardware, LinuxOptions, Invocation),
    /// The built-in kernel.
    Tiny(Hardware),
    Kernel(Hardware, OwnKernel),
    /// One mote, or a network.
    Motes(Motes),
    /// A moment of a recording.
    Resumed {
        recording: PathBuf,
        at: TimeExpr,
        /// Only the disk image and the forwarded ports count: a recording names nothing on the host.
        hardware: Hardware,
        /// Likewise, the folders that the guest has mounted.
        folders: LinuxOptions,
    },
}

impl Workload {
    /// The console that such a guest is most likely to use.
    pub fn usual_console(&self) -> Console {
        match self {
            Self::Kernel(..) | Self::Motes(_) | Self::Program(..) => Console::Serial,
            Self::Linux(..) | Self::Tiny(_) | Self::Resumed { .. } => Console::Screen,
        }
    }
}

/// How any machine is run.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub engine: Engine,
    pub taint: Settings,
    /// Decides all entropy. With one, the guest's date is fixed too, and so is the order in which its CPUs run.
    pub seed: Option<u64>,
    /// Whether a PC gets a hostile schedule, which the seed decides.
    pub has_chaos: bool,
    /// The ready guest's date, as the time since 1970, in place of today's or the one that comes with a seed.
    pub date: Option<Duration>,
    /// A limit in guest time.
    pub limit: Option<Duration>,
    /// A spacing in guest time, in place of the automatic one.
    pub checkpoint_every: Option<Duration>,
    /// Without one, nothing is recorded.
    pub destination: Option<Destination>,
    /// A folder for the recording's tags, in place of the user's cache.
    pub tag_cache: Option<PathBuf>,
}

impl RunOptions {
    /// The date at which the ready guest would start now.
    pub fn guest_date(&self) -> Duration {
        let today = SystemTime::UNIX_EPOCH.elapsed().ok().filter(|_| self.seed.is_none());
        // A minute after the boot began, so that the boot's files are older than any that a program writes.
        self.date.or(today).unwrap_or(Duration::from_secs(PcConfig::default().date + 60))
    }

    /// Random numbers of the host's, so that a key made in the guest cannot be guessed. A run that must be repeatable
    /// gets none, and has only its seed.
    pub(crate) fn host_entropy(&self) -> Result<Option<[u64; 4]>> {
        if self.seed.is_some() || self.date.is_some() {
            return Ok(None);
        }
        Ok(Some([getrandom::u64()?, getrandom::u64()?, getrandom::u64()?, getrandom::u64()?]))
    }

    pub fn tag_folder(&self) -> Option<PathBuf> {
        self.tag_cache.clone().or_else(cache::tags)
    }
}

/// Everything that `run` and `record` need.
#[derive(Clone, Debug)]
pub struct RunConfig {
    pub guest: Workload,
    pub console: Console,
    /// The ID of the one mote that the console shows. Without one it shows all, and its input goes to the first.
    pub mote: Option<u32>,
    pub script: Option<Script>,
    pub run_options: RunOptions,
}
