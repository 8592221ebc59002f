//! What gdb fetches: the register description, and programs and libraries for their symbols.

use gdbstub::common::Pid;
use gdbstub::target::TargetResult;
use gdbstub::target::ext::auxv::Auxv;
use gdbstub::target::ext::exec_file::ExecFile;
use gdbstub::target::ext::host_io::*;
use gdbstub::target::ext::libraries::LibrariesSvr4;
use gdbstub::target::ext::target_description_xml_override::TargetDescriptionXmlOverride;

use super::target::{Server, fill};

impl TargetDescriptionXmlOverride for Server<'_> {
    fn target_description_xml(
        &self,
        _: &[u8],
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        Ok(fill(buffer, self.debugger.subject.description().ok_or(())?.as_bytes(), offset, length))
    }
}

impl ExecFile for Server<'_> {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let name = self.debugger.subject.executable(self.debugger.processor()).ok_or(())?;
        Ok(fill(buffer, name.as_bytes(), offset, length))
    }
}

impl Auxv for Server<'_> {
    fn get_auxv(&self, offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        let process = self.debugger.subject.as_process().ok_or(())?;
        Ok(fill(buffer, &process.auxiliary_vector(self.debugger.processor()).ok_or(())?, offset, length))
    }
}

impl LibrariesSvr4 for Server<'_> {
    fn get_libraries_svr4(&self, offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        let process = self.debugger.subject.as_process().ok_or(())?;
        Ok(fill(buffer, process.libraries(self.debugger.processor()).as_bytes(), offset, length))
    }
}

impl Server<'_> {
    fn contents(&self, descriptor: u32) -> HostIoResult<&[u8], Self> {
        let file = self.files.get(descriptor as usize).and_then(Option::as_deref);
        file.map(AsRef::as_ref).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIo for Server<'_> {
    fn support_open(&mut self) -> Option<HostIoOpenOps<'_, Self>> {
        Some(self)
    }

    fn support_close(&mut self) -> Option<HostIoCloseOps<'_, Self>> {
        Some(self)
    }

    fn support_pread(&mut self) -> Option<HostIoPreadOps<'_, Self>> {
        Some(self)
    }

    fn support_fstat(&mut self) -> Option<HostIoFstatOps<'_, Self>> {
        Some(self)
    }
}

impl HostIoOpen for Server<'_> {
    fn open(&mut self, name: &[u8], flags: HostIoOpenFlags, _: HostIoOpenMode) -> HostIoResult<u32, Self> {
        if flags.intersects(HostIoOpenFlags::O_WRONLY | HostIoOpenFlags::O_RDWR) {
            return Err(HostIoError::Errno(HostIoErrno::EROFS));
        }
        let file = self.debugger.subject.file(self.debugger.processor(), &String::from_utf8_lossy(name));
        self.files.push(Some(file.ok_or(HostIoError::Errno(HostIoErrno::ENOENT))?));
        Ok(self.files.len() as u32 - 1)
    }
}

impl HostIoClose for Server<'_> {
    fn close(&mut self, descriptor: u32) -> HostIoResult<(), Self> {
        let file = self.files.get_mut(descriptor as usize).and_then(Option::take);
        file.map(drop).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIoPread for Server<'_> {
    fn pread(&mut self, descriptor: u32, count: usize, offset: u64, buffer: &mut [u8]) -> HostIoResult<usize, Self> {
        // Escapes can double the size of the reply, which must fit one packet.
        let count = count.min(buffer.len() / 2 - 32);
        Ok(fill(buffer, self.contents(descriptor)?, offset, count))
    }
}

impl HostIoFstat for Server<'_> {
    fn fstat(&mut self, descriptor: u32) -> HostIoResult<HostIoStat, Self> {
        let size = self.contents(descriptor)?.len() as u64;
        Ok(HostIoStat {
            st_dev: 0,
            st_ino: descriptor,
            st_mode: HostIoOpenMode::S_IFREG | HostIoOpenMode::S_IRUSR,
            st_nlink: 1,
            st_uid: 0,
            st_gid: 0,
            st_rdev: 0,
            st_size: size,
            st_blksize: 512,
            st_blocks: size.div_ceil(512),
            st_atime: 0,
            st_mtime: 0,
            st_ctime: 0,
        })
    }
}
