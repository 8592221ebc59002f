//! What gdb reads in parts: the description of the registers, the lists of threads and libraries, and the like.

use super::fields::{Fields, part};
use super::server::Server;
use crate::error::GdbError;
use crate::subject::{ListedThread, Subject, in_xml};

impl Server<'_> {
    pub fn transfer(&mut self, mut fields: Fields) -> Result<Option<Vec<u8>>, GdbError> {
        let (Some(name), Some("read"), Some(annex)) = (fields.word(), fields.word(), fields.word()) else {
            return Ok(None);
        };
        let whole = if name == "siginfo" { self.signal_information()? } else { self.object(name, annex) };
        Ok(whole.zip(fields.number().zip(fields.number())).map(|(whole, (offset, length))| {
            let part = part(&whole, offset, length);
            [if offset.saturating_add(part.len() as u64) < whole.len() as u64 { b"m" } else { b"l" }, part].concat()
        }))
    }

    fn object(&self, name: &str, annex: &str) -> Option<Vec<u8>> {
        let (debugger, state) = (&self.debugger, self.debugger.state());
        let named = u32::from_str_radix(annex, 16).ok().and_then(|pid| debugger.others.get(&pid));
        let subject = named.map_or(debugger.subject(), |other| &*other.subject);
        let text = match name {
            "features" => subject.description()?,
            "exec-file" => subject.executable(state)?,
            "libraries" | "libraries-svr4" => subject.libraries(state)?,
            "threads" => {
                let all = [subject].into_iter().chain(debugger.others.values().map(|other| &*other.subject));
                format!(
                    "<threads>{}</threads>",
                    all.filter(|_| !self.is_released).map(|it| self.threads(it)).collect::<String>()
                )
            }
            "auxv" => return subject.as_process().and_then(|it| it.guest(state)?.auxiliary_vector(&it.process)),
            _ => return None,
        };
        Some(text.into())
    }

    fn threads(&self, subject: &dyn Subject) -> String {
        let element = |ListedThread { id, name }| {
            let name = name.map_or(String::new(), |name| format!(r#" name="{}""#, in_xml(&name)));
            format!(r#"<thread id="{}"{name}/>"#, self.thread_id(subject.pid(), id))
        };
        self.debugger.threads_of(subject).into_iter().map(element).collect()
    }

    fn signal_information(&mut self) -> Result<Option<Vec<u8>>, GdbError> {
        let debugger = &mut self.debugger;
        let is_on_recording = debugger.scratch.is_none() && debugger.partial.is_none();
        let Some(process) = debugger.inferior.subject.as_process().filter(|_| is_on_recording) else { return Ok(None) };
        let signal = self.link.writer.keep_waiting(|| process.next_signal(&mut debugger.cursor, self.thread))?;
        Ok(signal.map(|signal| signal.info(process.x86_bits() == Some(32))))
    }
}
