//! Brings a machine to the moment from which it runs live.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sysemu_core::Nanos;
use sysemu_guest::{Guest, attach_programs};
use sysemu_images::{BootOptions, Initrd, Kernel, LinuxGuest};
use sysemu_linux::{has_nvme_driver, version};
use sysemu_pc::{Pc, PcConfig};
use sysemu_replay::{Board, Description, Point, RecordOptions, Recorder, Recording, Rules, Spacing};
use sysemu_symbols::{Binary, Kallsyms};
use sysemu_taint::Cut;
use sysemu_text::Escaped;

use crate::config::{Hardware, OwnKernel, RunOptions};
use crate::motes::{self, Motes};
use crate::recordings::{rules, rules_for};

/// These shorten a boot, and leave Linux with one CPU.
const WITHOUT_APICS: [&str; 3] = ["acpi=off", "noapic", "nolapic"];

/// What a PC boots.
pub struct Boot {
    pub kernel: Kernel,
    pub initrd: Option<Initrd>,
    pub command_line: String,
    /// Whether it may use random numbers, which must then be the host's unless there is a seed.
    pub makes_keys: bool,
}

impl Boot {
    /// The tiny guest.
    pub fn tiny() -> Self {
        Self { kernel: Kernel::tiny(), initrd: None, command_line: String::new(), makes_keys: false }
    }

    /// Reads the user's files. Unless told otherwise, Linux takes a disk as its root.
    pub fn read(own: &OwnKernel, hardware: &Hardware) -> Result<Self> {
        let kernel = Kernel::read(&own.kernel)?;
        let initrd = own.initrd.as_deref().map(Initrd::read).transpose()?;
        let root = hardware.root_device()?.map_or(String::new(), |device| format!(" root={device} rw rootwait"));
        if !root.is_empty() && initrd.is_none() && own.command_line.is_none() {
            // It would wait for its root for ever.
            ensure!(
                Kallsyms::find(kernel.elf()).is_none_or(|table| has_nvme_driver(&table.symbols)),
                "Linux {} has no built-in NVMe driver, so it cannot see --disk; pass its initrd with --initrd, or use \
                 a kernel that has one, such as Debian's for the cloud",
                Escaped(version(kernel.elf()).unwrap_or_default())
            );
        }
        let usual = if kernel.is_linux() { linux_command_line(hardware) + &root } else { String::new() };
        Ok(Self { kernel, initrd, command_line: own.command_line.clone().unwrap_or(usual), makes_keys: true })
    }
}

/// The ready guest's command line.
pub fn linux_command_line(hardware: &Hardware) -> String {
    let words = LinuxGuest::COMMAND_LINE.split(' ');
    let words: Vec<_> = words.filter(|word| hardware.cpus == 1 || !WITHOUT_APICS.contains(word)).collect();
    // Before Linux 6.5, `memfd_secret` is off unless it is asked for.
    format!("console=ttyS0 secretmem.enable=1 {}", words.join(" "))
}

/// A PC at power-on, with its kernel loaded.
pub fn power_on(hardware: &Hardware, boot: &Boot, run_options: &RunOptions) -> Result<Recorder> {
    let seed = run_options.seed.unwrap_or_default();
    let draw = || Ok::<_, anyhow::Error>(run_options.host_entropy()?.filter(|_| boot.makes_keys));
    let (for_rdrand, for_linux) = (draw()?.map_or(seed, |words| words[0]), draw()?);
    let entropy = Vec::from_iter(for_linux.into_iter().flatten().flat_map(u64::to_le_bytes));
    let has_ide = hardware.disk.is_some() && !boot.kernel.is_linux();
    let config = PcConfig { seed: for_rdrand, has_ide, ..hardware.pc()? };
    let description = Description::new(Board::Pc(config));
    let mut machine = description.build(run_options.engine)?;
    let (initrd, command_line) = (boot.initrd.as_ref(), boot.command_line.as_str());
    let boot_options = BootOptions { memory_size: hardware.memory_bytes, initrd, command_line, seed };
    let image = boot.kernel.boot_image_with_entropy(&boot_options, &entropy)?;
    let pc = (&mut *machine as &mut dyn Any).downcast_mut::<Pc>().context("a kernel needs a PC")?;
    pc.boot(&image)?;

    // The cuts go into every recording, so that one made without taint can be asked about later.
    let kallsyms = boot.kernel.is_linux().then(|| Kallsyms::find(pc.processor().state.memory.bytes())).flatten();
    // A 64-bit kernel with BTF is explained from its RAM. Any other has only its file to offer.
    let has_own_symbols =
        kallsyms.as_ref().is_some_and(|table| table.is_64_bit && table.symbols.get("__start_BTF").is_some());
    let cuts = kallsyms.as_ref().map_or_else(|| cuts_in_file(boot), cuts_in);
    let guest = || Ok(Guest::of_machine(&*machine, vec![Binary::parse(boot.kernel.elf()).ok().map(Arc::new)]));
    let rules = rules(run_options.taint.clone(), cuts, guest)?;
    let mut recorder = Recorder::new(description, machine, options(run_options, rules))?;
    if !has_own_symbols && Binary::parse(boot.kernel.elf()).is_ok_and(|file| !file.symbols().is_empty()) {
        attach_programs(&mut recorder, vec![Some(boot.kernel.elf().to_vec())])?;
    }
    Ok(recorder)
}

/// Motes at power-on, with their firmware loaded.
pub fn power_on_motes(motes: &Motes, run_options: &RunOptions) -> Result<Recorder> {
    let (seed, programs) = (run_options.seed.unwrap_or_default(), motes.programs());
    let (description, machine) = motes.build(seed, run_options.engine)?;
    let binaries = programs.iter().map(|file| Binary::parse(file.as_deref()?).ok().map(Arc::new));
    let guest = || Ok(Guest::of_machine(&*machine, binaries.collect()));
    let rules = motes::add_symbols(rules(run_options.taint.clone(), Vec::new(), guest)?, &programs)?;
    let mut recorder = Recorder::new(description, machine, options(run_options, rules))?;
    attach_programs(&mut recorder, programs)?;
    motes::seed(&mut recorder, seed)?;
    Ok(recorder)
}

fn cuts_in(kernel: &Kallsyms) -> Vec<Cut> {
    let cuts = Cut::in_linux(|name| Some(kernel.symbols.get(name)?.range()));
    if kernel.is_64_bit { cuts } else { cuts.into_iter().map(Cut::narrowed).collect() }
}

/// The cuts of a Linux without kallsyms. Its file's symbols hold unless KASLR has moved it.
fn cuts_in_file(boot: &Boot) -> Vec<Cut> {
    let stays = boot.kernel.is_linux() && boot.command_line.split_whitespace().any(|word| word == "nokaslr");
    let Some(file) = stays.then(|| Binary::parse(boot.kernel.elf()).ok()).flatten() else { return Vec::new() };
    let cuts = Cut::in_linux(|name| Some(file.symbols().get(name)?.range()));
    cuts.into_iter().map(|cut| if u32::try_from(cut.code.start).is_ok() { cut.narrowed() } else { cut }).collect()
}

/// The machine of `recording` at `point`.
pub fn resume(recording: &Recording, point: Point, run_options: &RunOptions) -> Result<Recorder> {
    let rules = rules_for(recording, run_options.taint.clone())?;
    Ok(Recorder::resume(recording, point, run_options.engine, options(run_options, rules))?)
}

fn options(run_options: &RunOptions, rules: Rules) -> RecordOptions {
    let every = run_options.checkpoint_every.map(Nanos::from);
    let spacing = every.map_or(Spacing::Automatic, Spacing::Every);
    let (destination, tag_cache) = (run_options.destination.clone(), run_options.tag_folder());
    let is_parallel = run_options.seed.is_none() && !run_options.has_chaos;
    RecordOptions { destination, spacing, rules, tag_cache, is_parallel }
}
