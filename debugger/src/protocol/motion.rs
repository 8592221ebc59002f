//! Breakpoints, watchpoints and catchpoints, and requests to move.

use sysemu_core::Watch;
use sysemu_guest::search::Direction::{Backwards, Forwards};

use super::fields::{Fields, ThreadChoice, ok};
use super::server::Server;
use super::signals::from_linux;
use crate::condition::Condition;
use crate::error::GdbError;
use crate::traps::{Motion, Reason, Watchpoint};

const SIGINT: u8 = 2;
const SIGTRAP: u8 = 5;

impl Server<'_> {
    pub fn halt_reason(&self) -> Vec<u8> {
        if self.is_released { "W00".into() } else { self.stop_reply(SIGTRAP, "") }
    }

    /// Which threads run, and which signals they get, is in the recording.
    pub fn resume(&mut self, actions: Fields) -> Result<Option<Vec<u8>>, GdbError> {
        let parse = |action: &str| {
            (action.starts_with(['s', 'S']), Fields(action.split_once(':').map_or("", |it| it.1)).thread())
        };
        let actions: Vec<(bool, ThreadChoice)> = actions.0.split(';').map(parse).collect();
        self.choose_process(actions.iter().find_map(|(_, choice)| choice.pid));
        // The recording's parent goes on when it will, so gdb need not wait for that with its breakpoints out.
        if self.vforked.take_if(|&mut pid| pid == self.debugger.subject().pid()).is_some() {
            return Ok(Some(self.stop_reply(SIGTRAP, "vforkdone:;")));
        }
        let step = actions.iter().find(|(is_step, _)| *is_step).map(|(_, choice)| choice.thread.unwrap_or(self.thread));
        self.travel(Motion {
            direction: Forwards,
            step,
            is_exclusive: actions.iter().all(|(_, it)| it.thread.is_some()),
        })
    }

    pub fn reverse(&mut self, fields: Fields) -> Result<Option<Vec<u8>>, GdbError> {
        let step = (fields.0 == "s").then(|| self.stepping_thread.unwrap_or(self.thread));
        self.travel(Motion { direction: Backwards, step, is_exclusive: step.is_some() })
    }

    pub fn restart(&mut self, mut fields: Fields) -> Result<Option<Vec<u8>>, GdbError> {
        if fields.word().and(fields.word()).is_some() {
            (self.client.notify)(
                "a recording keeps the arguments that it was made with; use `set args`, and then `run`",
            );
            return Ok(None);
        }
        self.link.writer.keep_waiting(|| self.debugger.restart())?;
        (self.thread, self.vforked, self.is_released) = (self.debugger.stopped_thread(None), None, false);
        Ok(Some(self.halt_reason()))
    }

    fn travel(&mut self, motion: Motion) -> Result<Option<Vec<u8>>, GdbError> {
        let (reason, thread) = self.debugger.travel(motion, &mut |text| self.link.print(text))?;
        (self.thread, self.stepping_thread) = (thread, None);
        let detail = match reason {
            Reason::Interrupted => return Ok(Some(self.stop_reply(SIGINT, ""))),
            Reason::Signal(number) => return Ok(Some(self.stop_reply(from_linux(number), ""))),
            Reason::Stepped => String::new(),
            Reason::Breakpoint => "swbreak:;".into(),
            Reason::Watchpoint(Watchpoint { address, watch }) => {
                format!(
                    "{}watch:{address:x};",
                    if !watch.reads {
                        ""
                    } else if watch.writes {
                        "a"
                    } else {
                        "r"
                    }
                )
            }
            Reason::SystemCall(number) => format!("syscall_entry:{number:x};"),
            Reason::SystemCallReturn(number) => format!("syscall_return:{number:x};"),
            Reason::Fork { child, is_vfork } => {
                self.vforked = is_vfork.then(|| self.debugger.subject().pid());
                format!("{}fork:{};", if is_vfork { "v" } else { "" }, self.thread_id(child, child))
            }
            Reason::Exec => format!(
                "exec:{};",
                hex::encode(self.debugger.subject().executable(self.debugger.state()).unwrap_or_default())
            ),
            Reason::Module => "library:;".into(),
            Reason::Edge(Forwards) => "replaylog:end;".into(),
            Reason::Edge(Backwards) => "replaylog:begin;".into(),
        };
        Ok(Some(self.stop_reply(SIGTRAP, &detail)))
    }

    fn stop_reply(&self, signal: u8, detail: &str) -> Vec<u8> {
        format!("T{signal:02x}{detail}thread:{};", self.thread_id(self.debugger.subject().pid(), self.thread)).into()
    }

    /// gdb also removes from a new child those that it takes the child to have inherited.
    pub fn change_trap(&mut self, is_added: bool, mut fields: Fields) -> Option<Vec<u8>> {
        let (kind, address, length) = (fields.number()?, fields.number()?, fields.number()?);
        let start = self.debugger.subject().data_address(address);
        let traps = &mut self.debugger.inferior.traps;
        if kind > 1 {
            let (range, reads, writes) = (start?.0..start?.0.saturating_add(length), kind != 2, kind != 3);
            let point = Watchpoint { address, watch: Watch { range, physical: false, reads, writes } };
            match traps.watchpoints.iter().position(|other| *other == point) {
                _ if is_added => traps.watchpoints.push(point),
                Some(index) => drop(traps.watchpoints.remove(index)),
                None => {}
            }
        } else if is_added {
            // Each is `X`, a length, a comma and the bytes.
            let condition =
                |text: &str| Some(Condition(hex::decode(text.trim_end_matches(';').split_once(',')?.1).ok()?));
            traps
                .breakpoints
                .insert((address, kind == 1), fields.0.split('X').skip(1).map(condition).collect::<Option<_>>()?);
        } else {
            traps.breakpoints.remove(&(address, kind == 1));
        }
        ok()
    }

    pub fn catch_system_calls(&mut self, mut fields: Fields) -> Option<Vec<u8>> {
        let is_on = fields.number()? != 0;
        let numbers = std::iter::from_fn(|| fields.number()).map(|number| number as u32);
        self.debugger.inferior.traps.system_calls = is_on.then(|| numbers.collect());
        ok()
    }

    pub fn pass_signals(&mut self, mut fields: Fields) -> Option<Vec<u8>> {
        let passed: Vec<_> = std::iter::from_fn(|| fields.number()).collect();
        self.debugger.events.signals_except =
            Some((1..=64).filter(|&it| passed.contains(&from_linux(it).into())).collect());
        ok()
    }
}
