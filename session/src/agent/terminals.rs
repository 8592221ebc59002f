//! Terminals that the agent holds the other end of.

use anyhow::{Context, Result};

use super::call::O_RDWR;
use super::{Agent, BUFFER, Call, Descriptor, Syscall};
use crate::live::Runner;
use crate::piece::Piece;
use crate::stdio::Window;

const O_NOCTTY: u64 = 0o400;
const O_NONBLOCK: u64 = 0o4000;
const TCGETS: u64 = 0x5401;
const TCSETS: u64 = 0x5402;
const TIOCSWINSZ: u64 = 0x5414;
const TIOCGPTN: u64 = 0x8004_5430;
const TIOCSPTLCK: u64 = 0x4004_5431;
/// A `struct termios` starts with four words of flags: for input, output, the line and the discipline.
const TERMIOS_BYTES: usize = 36;
const IUTF8: u32 = 0o40000;

#[derive(Clone, Copy)]
pub struct PseudoTerminal {
    pub master: Descriptor,
    pub number: u32,
}

impl<'a, S: Runner<'a>> Agent<'_, S> {
    pub(crate) fn pseudo_terminal(&mut self, window: Window) -> Result<PseudoTerminal> {
        let master = self.open(b"/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK, 0)?;
        self.call(ioctl(master, TIOCSPTLCK).words(&[0]))?;
        let reply = self.attempt(ioctl(master, TIOCGPTN).value(BUFFER).reply(4))?;
        reply.value().context("cannot make a terminal in the guest")?;
        let number = u32::from_le_bytes(reply.bytes.as_chunks().0[0]);
        // While the agent has this end open too, the master never reports a hang-up.
        let slave = self.open(format!("/dev/pts/{number}").as_bytes(), O_RDWR | O_NOCTTY, 0)?;
        self.change_flags(slave, |[input, output, line, discipline]| [input | IUTF8, output, line, discipline])?;
        self.resize(master, window)?;
        Ok(PseudoTerminal { master, number })
    }

    pub(crate) fn resize(&mut self, terminal: Descriptor, Window { rows, columns }: Window) -> Result<()> {
        self.call(ioctl(terminal, TIOCSWINSZ).words(&[u64::from(rows) | u64::from(columns) << 16])).map(drop)
    }

    /// The serial line, from which each byte can be read as it comes, and which echoes none.
    pub(crate) fn raw_serial_line(&mut self) -> Result<Descriptor> {
        let line = self.open(b"/dev/ttyS0", O_RDWR | O_NOCTTY | O_NONBLOCK, 0)?;
        self.change_flags(line, |[_, output, line, _]| [0, output, line, 0])?;
        Ok(line)
    }

    /// Has calls on `file` fail where they would wait.
    pub(crate) fn never_wait_for(&mut self, file: Descriptor) -> Result<()> {
        const F_SETFL: u64 = 4;
        self.call(Call::new(Syscall::Fcntl).value(file.0).value(F_SETFL).value(O_NONBLOCK)).map(drop)
    }

    fn change_flags(&mut self, terminal: Descriptor, change: impl FnOnce([u32; 4]) -> [u32; 4]) -> Result<()> {
        let mut settings = self.attempt(ioctl(terminal, TCGETS).value(BUFFER).reply(TERMIOS_BYTES))?.bytes;
        let flags = change(std::array::from_fn(|index| u32::from_le_bytes(settings.as_chunks().0[index])));
        settings[..16].copy_from_slice(&flags.map(u32::to_le_bytes).concat());
        self.call(ioctl(terminal, TCSETS).data(Piece::clean(settings))).map(drop)
    }
}

fn ioctl(file: Descriptor, request: u64) -> Call {
    Call::new(Syscall::Ioctl).value(file.0).value(request)
}
