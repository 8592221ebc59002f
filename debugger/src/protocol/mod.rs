//! gdb's remote protocol, by way of the gdbstub crate.

mod files;
mod link;
mod motion;
mod shared_writer;
mod target;

use std::marker::PhantomData;

use gdbstub::conn::ConnectionExt;
use gdbstub::stub::run_blocking::{BlockingEventLoop, Event, WaitForStopReasonError};
use gdbstub::stub::{GdbStub, MultiThreadStopReason};

pub use self::link::Link;
pub(crate) use self::shared_writer::SharedWriter;
pub use self::target::Client;
use self::target::Server;
use crate::debugger::Debugger;
use crate::error::GdbError;
use crate::traps::Reason;

/// Large packets make symbol files quick to fetch.
const PACKET_BYTES: usize = 0x2_0000;

/// Serves one gdb until it leaves.
pub fn serve(mut debugger: Debugger, link: Link, client: Client<'_>) -> Result<(), GdbError> {
    debugger.cursor.interrupted = link.has_input();
    let mut server = Server::new(debugger, client, link.writer.clone());
    let stub = GdbStub::builder(link).packet_buffer_size(PACKET_BYTES).build();
    let stub = stub.map_err(|error| GdbError::Protocol(error.to_string()))?;
    match stub.run_blocking::<EventLoop>(&mut server) {
        // gdb may simply close the connection.
        Err(error) if !error.is_connection_error() => {
            let text = error.to_string();
            Err(error.into_target_error().unwrap_or(GdbError::Protocol(text)))
        }
        _ => Ok(()),
    }
}

struct EventLoop<'a>(PhantomData<Server<'a>>);

impl<'a> BlockingEventLoop for EventLoop<'a> {
    type Target = Server<'a>;
    type Connection = Link;
    type StopReason = MultiThreadStopReason<u64>;

    fn wait_for_stop_reason(
        server: &mut Server<'a>,
        link: &mut Link,
    ) -> Result<Event<Self::StopReason>, WaitForStopReasonError<GdbError, std::io::Error>> {
        match server.debugger.travel(server.motion).map_err(WaitForStopReasonError::Target)? {
            Reason::Interrupted => link.read().map(Event::IncomingData).map_err(WaitForStopReasonError::Connection),
            reason => Ok(Event::TargetStopped(server.stop_reason(reason))),
        }
    }

    fn on_interrupt(server: &mut Server<'a>) -> Result<Option<Self::StopReason>, GdbError> {
        Ok(Some(server.stop_reason(Reason::Interrupted)))
    }
}
