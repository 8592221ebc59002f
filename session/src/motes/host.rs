//! The host's side of a running network. Everything that it gives a mote goes through the input log.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use sysemu_core::{Channel, Input, Nanos, Output};
use sysemu_micaz::{Network, RestartCause, Restarts};
use sysemu_replay::Recorder;
use sysemu_taint::Source;

use super::console::SerialLines;
use super::plan::Motes;
use super::schedule::Schedule;
use super::uart::Uart;
use crate::frontend::Frontend;
use crate::throttle::Throttle;

/// The guest time between two looks at the attached UARTs.
const UART_SLICE: u64 = 5_000_000;
/// A UART is not read while its mote has this much input left to take.
const MAX_BACKLOG: usize = 4096;

/// By default it does nothing, and the console is the first processor's.
#[derive(Default)]
pub struct MoteHost {
    /// The processor that takes the console's input.
    pub console: usize,
    pub lines: SerialLines,
    /// Sensor readings, injected frames and events.
    schedule: Schedule,
    uarts: Vec<(usize, Uart)>,
    throttle: Option<Throttle>,
    /// The kinds of restart that have been remarked on. The run's report counts the later ones.
    restarts: BTreeSet<(u16, RestartCause)>,
}

impl MoteHost {
    /// Opens the UARTs, and tells the frontend where they are.
    pub(crate) fn open(motes: &Motes, frontend: &mut dyn Frontend) -> Result<Self> {
        if motes.motes.iter().filter(|plan| !plan.firmware.has_symbols()).count() > 1 {
            frontend
                .remark("warning: firmware without symbols keeps the node ID that it was built with; use its ELF file");
        }
        let mut uarts = Vec::new();
        for (index, end) in motes.motes.iter().enumerate().filter_map(|(index, plan)| Some((index, plan.uart?))) {
            let uart = Uart::open(end)?;
            frontend.remark(&format!("mote {}'s UART is at {}", motes.config.motes[index].id, uart.name));
            uarts.push((index, uart));
        }
        Ok(Self { schedule: motes.schedule.clone(), uarts, ..Self::default() })
    }

    /// When it must next be served.
    pub(crate) fn deadline(&self, now: Nanos) -> Nanos {
        let scheduled = self.schedule.deadline();
        if self.uarts.is_empty() { scheduled } else { scheduled.min(Nanos(now.0 + UART_SLICE)) }
    }

    pub(crate) fn serve(
        &mut self,
        outputs: &[Output],
        recorder: &mut Recorder,
        frontend: &mut dyn Frontend,
    ) -> Result<()> {
        Network::of(recorder.machine()).into_iter().for_each(|network| self.remark_on_restarts(network, frontend));
        let now = recorder.machine().now();
        for input in self.schedule.take_due(now) {
            // Readings get their tags as the ADC takes them.
            let source = (input.channel == Channel::Radio).then_some(Source::Radio);
            recorder.input(input, source)?;
        }
        for (processor, uart) in &mut self.uarts {
            outputs.iter().filter(|output| output.processor == *processor).for_each(|output| uart.write(&output.bytes));
            let bytes =
                uart.read(MAX_BACKLOG.saturating_sub(recorder.machine().unread_input(*processor, Channel::Serial)));
            if !bytes.is_empty() {
                recorder
                    .input(Input { processor: *processor, channel: Channel::Serial, bytes }, Some(Source::Serial))?;
            }
        }
        if !self.uarts.is_empty() {
            let throttle = self.throttle.get_or_insert_with(|| Throttle::new(Instant::now(), now));
            std::thread::sleep(throttle.lead(Instant::now(), now));
        }
        Ok(())
    }

    /// Firmware that starts afresh for no visible reason is a puzzle otherwise.
    fn remark_on_restarts(&mut self, network: &Network, frontend: &mut dyn Frontend) {
        for restarts in network.restarts().into_iter().filter(|it| self.restarts.insert((it.mote, it.cause))) {
            frontend.remark(&Restarts { count: 1, ..restarts }.to_string());
        }
    }

    /// Whether a processor's serial line goes elsewhere than to the console.
    pub(crate) fn takes_serial_of(&self, processor: usize) -> bool {
        self.uarts.iter().any(|(attached, _)| *attached == processor)
    }
}
