//! Finds the last write to a byte, even one that changed nothing, and the reads behind it.

use std::any::Any;
use std::ops::Range;
use std::sync::mpsc::Receiver;

use sysemu_core::{Control, Interest, Nanos, PhysAddr, Probe, State, Step, Watch};
use sysemu_guest::Site;
use sysemu_micaz::Network;
use sysemu_pc::{DmaTransfer, Pc};
use sysemu_replay::{Point, Position, ReplayError, Replayer};

use super::provenance::{Access, Flow, Provenance};

/// How many instructions before a write are followed: more each time that its data proves older.
const WINDOWS: [u64; 3] = [20_000, 400_000, 8_000_000];

/// What last wrote a tainted byte.
pub(super) enum Writer {
    Instruction(Flow),
    Card(DmaTransfer),
    /// It got its tag where it lay.
    None,
}

/// Instructions of one processor that were followed one by one.
#[derive(Default)]
struct Stretch {
    processor: usize,
    instructions: Range<u64>,
    flows: Vec<Flow>,
    transfers: Vec<DmaTransfer>,
}

pub(super) struct Tracer<'a> {
    pub replayer: &'a mut Replayer,
    /// No tag is older.
    pub start: Point,
    start_position: Position,
    /// The one that was followed last.
    stretch: Stretch,
    transfers: Option<Receiver<DmaTransfer>>,
}

impl<'a> Tracer<'a> {
    pub fn new(replayer: &'a mut Replayer, start: Point) -> Result<Self, ReplayError> {
        replayer.seek(start)?;
        let transfers = (replayer.machine() as &dyn Any).downcast_ref().map(Pc::observe_dma);
        Ok(Self { start_position: replayer.position(), replayer, start, stretch: Stretch::default(), transfers })
    }

    /// What last wrote the tainted byte at `physical` before `used`.
    pub fn last_write(&mut self, processor: usize, physical: u64, used: Point) -> Result<Writer, ReplayError> {
        let covers = |write: &Access| write.offset_of(physical).is_some();
        let fills = |transfer: &DmaTransfer| transfer.is_to_ram && transfer.ram.contains(&physical);
        if let Point::Instruction { processor: counted, count } = used
            && [counted, self.stretch.processor] == [processor; 2]
            && self.stretch.instructions.contains(&count)
            && !self.stretch.transfers.iter().any(fills)
            && let Some(flow) =
                self.stretch.flows.iter().rfind(|it| covers(&it.write) && it.write.site.counts.instructions < count)
        {
            let flow = if flow.reads.is_empty() { self.flow_at(flow.write.site, covers)? } else { Some(flow.clone()) };
            return Ok(flow.map_or(Writer::None, Writer::Instruction));
        }
        for (age, interval) in self.replayer.replay().intervals(self.start, used).iter().rev().enumerate() {
            // The byte is tainted at the end of each earlier interval, so a write to its page has been noted there.
            let touches = self.replayer.replay().touches_after(interval.checkpoint).filter(|_| age > 0);
            if touches.is_some_and(|touches| touches.page(processor, PhysAddr(physical)).is_none()) {
                continue;
            }
            let mut watch = LastStore { processor, physical, last: None };
            let transfer = self.run(interval.start..interval.end, Some(&mut watch))?.into_iter().rfind(fills);
            // A PC's ticks are its guest time.
            let store =
                watch.last.filter(|(site, _)| transfer.as_ref().is_none_or(|it| it.time.0 <= site.counts.ticks));
            match (store, transfer) {
                (Some((_, 0)), _) => break,
                (Some((site, _)), _) => {
                    return Ok(self.flow_at(site, covers)?.map_or(Writer::None, Writer::Instruction));
                }
                (None, Some(transfer)) => return Ok(Writer::Card(transfer)),
                (None, None) => {}
            }
        }
        Ok(Writer::None)
    }

    /// The transfer that last put a tainted byte at `offset` on a PC's drives before `used`.
    pub fn last_write_to_disk(&mut self, offset: u64, used: Point) -> Result<Option<DmaTransfer>, ReplayError> {
        let fills = |it: &DmaTransfer| {
            !it.is_to_ram && it.disk.is_some_and(|first| offset.wrapping_sub(first) < it.ram.end - it.ram.start)
        };
        for (age, interval) in self.replayer.replay().intervals(self.start, used).iter().rev().enumerate() {
            let touches = self.replayer.replay().touches_after(interval.checkpoint).filter(|_| age > 0);
            if touches.is_none_or(|touches| touches.page(1, PhysAddr(offset)).is_some())
                && let Some(transfer) = self.run(interval.start..interval.end, None)?.into_iter().rfind(fills)
            {
                return Ok(Some(transfer));
            }
        }
        Ok(None)
    }

    /// The last tainted write that `accept` takes, of those up to and by the instruction at `site`.
    pub fn flow_at(&mut self, site: Site, accept: impl Fn(&Access) -> bool) -> Result<Option<Flow>, ReplayError> {
        self.follow(site.processor, site.counts.instructions + 1, accept)
    }

    /// Likewise, of those that a processor began before `time`.
    pub fn last_write_before(
        &mut self,
        processor: usize,
        time: Nanos,
        accept: impl Fn(&Access) -> bool,
    ) -> Result<Option<Flow>, ReplayError> {
        self.replayer.seek(Point::time(time))?;
        let (end, recording) = (self.replayer.moment(processor).instructions + 1, self.replayer.recording().clone());
        self.follow(processor, end, |write| accept(write) && write.site.time(&recording) <= time)
    }

    fn follow(
        &mut self,
        processor: usize,
        end: u64,
        accept: impl Fn(&Access) -> bool,
    ) -> Result<Option<Flow>, ReplayError> {
        let (first, point) =
            (self.start_position.instructions(processor), |count| Point::Instruction { processor, count });
        let (mut found, is_mote) = (None, Network::of(self.replayer.machine()).is_some());
        for window in WINDOWS {
            let (from, mut probe) = (end.saturating_sub(window), Provenance::new(processor, is_mote));
            let transfers =
                self.run(if from > first { point(from) } else { self.start }..point(end), Some(&mut probe))?;
            self.stretch = Stretch { processor, instructions: from.max(first)..end, flows: probe.flows, transfers };
            found = self.stretch.flows.iter().rfind(|flow| accept(&flow.write)).cloned();
            if from <= first || found.as_ref().is_none_or(|flow| !flow.reads.is_empty()) {
                break;
            }
        }
        Ok(found)
    }

    /// Replays `span`, and returns what cards moved in it.
    fn run(&mut self, span: Range<Point>, probe: Option<&mut dyn Probe>) -> Result<Vec<DmaTransfer>, ReplayError> {
        let take = |transfers: &Option<Receiver<_>>| transfers.iter().flat_map(Receiver::try_iter).collect::<Vec<_>>();
        self.replayer.seek(span.start)?;
        take(&self.transfers);
        self.replayer.run_to(span.end, probe)?;
        Ok(take(&self.transfers))
    }
}

/// Notes the last instruction that wrote a byte, and the tag that it left.
struct LastStore {
    processor: usize,
    physical: u64,
    last: Option<(Site, u8)>,
}

impl Probe for LastStore {
    fn interest(&self, index: usize) -> Interest {
        let watch = Watch { range: self.physical..self.physical + 1, physical: true, reads: false, writes: true };
        Interest { watches: (index == self.processor).then_some(watch).into_iter().collect(), ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, _: &mut State) -> Control {
        for access in step.accesses.iter().filter(|access| access.write && !access.port) {
            let tag = access.tags.get(self.physical.wrapping_sub(access.physical.0) as usize);
            self.last = tag.map(|&tag| (Site::of(step), tag)).or(self.last);
        }
        Control::Continue
    }
}
