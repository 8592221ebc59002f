//! The programs and libraries that gdb fetches for their symbols.

use super::fields::{Fields, part};
use super::server::Server;

/// The protocol has numbers of its own for errors.
const ENOENT: u32 = 2;
const EBADF: u32 = 9;
const EROFS: u32 = 30;
const WRITING_MODES: u64 = 3;
const READABLE_FILE: u32 = 0o100_400;

impl Server<'_> {
    pub fn file_operation(&mut self, mut fields: Fields) -> Option<Vec<u8>> {
        let with_data = |data: &[u8]| [format!("F{:x};", data.len()).as_bytes(), data].concat();
        let reply = match fields.word()? {
            "setfs" => Ok("F0".into()),
            "open" => self.open(&String::from_utf8_lossy(&fields.bytes()?), fields.number()?),
            "close" => {
                self.files.get_mut(fields.number()? as usize).and_then(Option::take).map(|_| "F0".into()).ok_or(EBADF)
            }
            "pread" => {
                let (descriptor, length, offset) = (fields.number()?, fields.number()?, fields.number()?);
                self.contents(descriptor).map(|contents| with_data(part(contents, offset, length)))
            }
            "fstat" => {
                let descriptor = fields.number()?;
                self.contents(descriptor).map(|contents| with_data(&status(descriptor as u32, contents.len() as u64)))
            }
            _ => Ok(Vec::new()),
        };
        Some(reply.unwrap_or_else(|errno| format!("F-1,{errno:x}").into()))
    }

    fn open(&mut self, name: &str, flags: u64) -> Result<Vec<u8>, u32> {
        if flags & WRITING_MODES != 0 {
            return Err(EROFS);
        }
        let file = self.link.writer.keep_waiting(|| self.debugger.subject().file(self.debugger.state(), name));
        self.files.push(Some(file.ok_or(ENOENT)?));
        Ok(format!("F{:x}", self.files.len() - 1).into())
    }

    fn contents(&self, descriptor: u64) -> Result<&[u8], u32> {
        self.files.get(descriptor as usize).and_then(Option::as_deref).map(AsRef::as_ref).ok_or(EBADF)
    }
}

/// The protocol's `struct stat`, with every time at zero.
fn status(inode: u32, size: u64) -> Vec<u8> {
    let head = [0, inode, READABLE_FILE, 1, 0, 0, 0].map(u32::to_be_bytes).concat();
    [head, [size, 512, size.div_ceil(512)].map(u64::to_be_bytes).concat(), vec![0; 12]].concat()
}
