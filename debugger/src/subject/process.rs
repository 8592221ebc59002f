//! One Linux process: its threads, its memory and its files.

use std::sync::Arc;

use object::{Object, ObjectSection};
use sysemu_core::{PhysAddr, Processor, VirtAddr};
use sysemu_linux::{LoadedFile, Process, Vmi};
use sysemu_replay::ReplayError;
use sysemu_symbols::Binary;

use super::history::History;
use super::x86_registers::{RegisterSet, Source};
use super::{File, RegisterByte, Subject};
use crate::cursor::Cursor;
use crate::traps::{Motion, Reason, Traps};

pub(crate) struct LinuxProcess {
    pub history: History,
    flavour: RegisterSet,
}

struct Contents(Arc<Binary>);

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl LinuxProcess {
    /// gdb keeps one architecture for a session, which is that of the program that the process has now.
    pub fn new(history: History, processor: &Processor) -> Self {
        let guest = history.kernel.guest(&processor.state);
        let is_32_bit = guest.process(history.pid).is_some_and(|process| guest.is_32_bit(&process));
        Self { history, flavour: if is_32_bit { RegisterSet::Process32 } else { RegisterSet::Process64 } }
    }

    fn find<'a>(&'a self, processor: &'a Processor) -> Option<(Vmi<'a>, Process)> {
        let guest = self.history.kernel.guest(&processor.state);
        guest.process(self.history.pid).map(|process| (guest, process))
    }

    /// Whether the process has a program at this moment.
    pub fn exists(&self, processor: &Processor) -> bool {
        self.executable(processor).is_some()
    }

    pub fn auxiliary_vector(&self, processor: &Processor) -> Option<Vec<u8>> {
        self.find(processor).and_then(|(guest, process)| guest.auxiliary_vector(&process))
    }

    /// The XML list of shared libraries. It comes from the mappings, so it is right in either direction of time.
    pub fn libraries(&self, processor: &Processor) -> String {
        let executable = self.executable(processor);
        let files = self.find(processor).map(|(guest, process)| guest.loaded_files(&process)).unwrap_or_default();
        let library = |LoadedFile { path, bias, binary }: LoadedFile| {
            let binary = binary.filter(|_| path.starts_with('/') && Some(&path) != executable.as_ref())?;
            let dynamic =
                object::File::parse(binary.bytes()).ok()?.section_by_name(".dynamic")?.address().wrapping_add(bias);
            let name: String = path.chars().map(|letter| format!("&#{};", letter.max(' ') as u32)).collect();
            Some(format!(
                r#"<library name="{name}" lm="{dynamic:#x}" l_addr="{bias:#x}" l_ld="{dynamic:#x}" lmid="0x0"/>"#
            ))
        };
        let libraries: String = files.into_iter().filter_map(library).collect();
        format!(r#"<library-list-svr4 version="1.0">{libraries}</library-list-svr4>"#)
    }
}

impl Subject for LinuxProcess {
    fn description(&self) -> Option<String> {
        Some(self.flavour.description())
    }

    fn threads(&self, processor: &Processor) -> Vec<u32> {
        let Some((guest, process)) = self.find(processor) else { return vec![self.history.pid] };
        let current = guest.current().map(|thread| thread.id);
        let mut threads: Vec<_> = guest.threads(&process).iter().map(|thread| thread.id).collect();
        threads.sort_by_key(|&id| Some(id) != current);
        threads
    }

    fn registers(&self, processor: &Processor, thread: u32) -> Option<Vec<RegisterByte>> {
        let (guest, process) = self.find(processor)?;
        let context = guest.user_context(guest.threads(&process).iter().find(|other| other.id == thread)?)?;
        Some(self.flavour.values(&Source { context, file: processor.state.registers() }))
    }

    fn physical(&self, processor: &Processor, address: u64) -> Option<PhysAddr> {
        let (guest, process) = self.find(processor)?;
        guest.address_space(&process)?.translate(VirtAddr(address))
    }

    fn read(&self, cursor: &Cursor, address: u64) -> Option<Vec<u8>> {
        let ((guest, process), address) = (self.find(cursor.cpu())?, VirtAddr(address));
        let swapped = || Some(sysemu_guest::swapped_page(cursor.timeline.machine(), guest, &process, address)?.0);
        Some(guest.user_page(&process, address).or_else(swapped)?[address.page_offset()..].to_vec())
    }

    fn executable(&self, processor: &Processor) -> Option<String> {
        self.find(processor).and_then(|(guest, process)| guest.executable(&process))
    }

    /// gdb asks for the dynamic loader by the path in the program, which is a link, so a file's name alone will do.
    fn file(&self, processor: &Processor, name: &str) -> Option<File> {
        // gdb looks for the vDSO in the process's maps, and warns if it cannot open them.
        if name.starts_with("/proc/") && name.ends_with("/maps") {
            return Some(Arc::new([]));
        }
        let (guest, process) = self.find(processor)?;
        let files = guest.loaded_files(&process);
        let by_name =
            || files.iter().find(|file| file.name().starts_with("ld-") && name.rsplit('/').next() == Some(file.name()));
        let binary = files.iter().find(|file| file.path == name).or_else(by_name)?.binary.clone()?;
        Some(Arc::new(Contents(binary)))
    }

    fn as_process(&self) -> Option<&LinuxProcess> {
        Some(self)
    }

    fn travel(&self, cursor: &mut Cursor, traps: &Traps, motion: Motion) -> Result<Reason, ReplayError> {
        self.history.travel(cursor, traps, motion)
    }
}
