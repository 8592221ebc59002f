//! gdb's remote protocol.
//!
//! The gdbstub crate has no place for conditions, thread-local variables, `$_siginfo`, names of threads or several
//! processes, so the packets are answered here.

mod fields;
mod files;
mod link;
mod motion;
mod objects;
mod server;
mod shared_writer;
mod signals;

use self::fields::{Fields, refusal};
pub use self::link::Link;
pub use self::server::Client;
use self::server::Server;
pub(crate) use self::shared_writer::SharedWriter;
use crate::debugger::Debugger;
use crate::error::GdbError;

/// Serves one gdb until it leaves.
pub fn serve(mut debugger: Debugger, link: Link, client: Client<'_>) -> Result<(), GdbError> {
    debugger.cursor.interrupted = link.has_input();
    let mut server = Server::new(debugger, client, link);
    // gdb may simply close the connection.
    while let Some(packet) = server.link.receive() {
        let reply = answer(&mut server, &packet)?;
        if server.link.send(&reply.unwrap_or_else(refusal)).is_err() || server.has_left() {
            break;
        }
    }
    Ok(())
}

/// An empty reply says that there is no such packet, and `None` that this one cannot be carried out.
fn answer(server: &mut Server, packet: &[u8]) -> Result<Option<Vec<u8>>, GdbError> {
    let text = |text: &str| Some(text.into());
    let (name, fields) = Fields::of(packet);
    Ok(match name {
        "qSupported" => Some(server.negotiate(fields)),
        "QStartNoAckMode" => {
            server.link.stop_acknowledging();
            text("OK")
        }
        "!" => server.extend(),
        "qAttached" => text("1"),
        "qSymbol" => text("OK"),
        "qC" => server.current_thread(),
        "H" => server.choose_thread(fields),
        "T" => server.is_alive(fields),
        "D" | "vKill" | "k" => server.release(fields),
        "g" => server.read_registers(),
        "P" => server.write_register(fields)?,
        "m" => server.read_memory(fields),
        "M" => server.write_memory(fields)?,
        "qRcmd" => server.monitor(fields),
        "qGetTLSAddr" => server.thread_local(fields),
        "qXfer" => server.transfer(fields)?,
        "vFile" => server.file_operation(fields),
        "?" => Some(server.halt_reason()),
        "vCont?" => text("vCont;c;C;s;S"),
        "vCont" => server.resume(fields)?,
        "b" => server.reverse(fields)?,
        "vRun" => server.restart(fields)?,
        "Z" | "z" => server.change_trap(name == "Z", fields),
        "QCatchSyscalls" => server.catch_system_calls(fields),
        "QPassSignals" => server.pass_signals(fields),
        _ => text(""),
    })
}
