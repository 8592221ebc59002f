//! A machine behind its input port. Recording and replaying both go through it, so that they cannot disagree.

use std::any::Any;

use sysemu_core::{Channel, Input, Machine, PhysAddr, Probe, Processor, RestoreError, Stop, Until};
use sysemu_micaz::Network;
use sysemu_taint::{Source, TaintError};

use crate::entry::{Action, TaggedPlace};
use crate::probes::Both;
use crate::tags::{InitialTag, PortState, Rules, TagEditor, TagState};

/// A machine, with whatever derives its tags.
pub(crate) struct Driver {
    pub machine: Box<dyn Machine>,
    pub port: PortState,
    editor: Option<Box<dyn TagEditor>>,
}

impl Driver {
    pub fn new(machine: Box<dyn Machine>, rules: &Rules) -> Self {
        let mut driver = Self { machine, port: PortState::new(rules), editor: None };
        driver.set_rules(rules);
        driver.tag_at_power_on(rules);
        driver
    }

    /// The machine's tags mean nothing after this, until they are restored.
    pub fn set_rules(&mut self, rules: &Rules) {
        let pass = rules.pass();
        self.machine.processors_mut().into_iter().for_each(|processor| processor.set_pass(pass.clone()));
        (self.port, self.editor) = (PortState::new(rules), rules.new_editor());
        self.tell_inner_tags();
    }

    fn tag_at_power_on(&mut self, rules: &Rules) {
        let mut processors = self.machine.processors_mut();
        for InitialTag { processor, range, tag } in &rules.initial {
            processors.get_mut(*processor).and_then(|it| add_tag(it, &TaggedPlace::Memory(range.clone()), *tag));
        }
    }

    fn tell_inner_tags(&mut self) {
        for (channel, source) in [(Channel::Radio, Source::Radio), (Channel::Adc, Source::Adc)] {
            self.machine.set_inner_tag(channel, self.port.tagger.tag(&source));
        }
        if let Some(network) = (&mut *self.machine as &mut dyn Any).downcast_mut::<Network>() {
            network
                .motes
                .iter_mut()
                .for_each(|mote| mote.add_sensor_tag(self.port.tagger.tag(&Source::AdcOf(mote.id))));
        }
    }

    /// How many tainted bytes have entered, or arisen inside.
    pub fn delivered(&self) -> u64 {
        self.port.delivered.saturating_add(self.machine.inner_tagged_bytes())
    }

    pub fn run(&mut self, until: Until, probe: Option<&mut (dyn Probe + '_)>) -> Stop {
        // The editor waits for the first tag, since a replay may skip everything before it.
        match (self.editor.as_deref_mut().filter(|_| self.port.may_have_tags()), probe) {
            (Some(editor), Some(probe)) => self.machine.run(until, Some(&mut Both::new(editor, probe))),
            (Some(editor), None) => self.machine.run(until, Some(editor)),
            (None, probe) => self.machine.run(until, probe),
        }
    }

    pub fn apply(&mut self, processor: usize, action: &Action) -> Result<(), TaintError> {
        let tag = self.port.follow(action)?;
        match action {
            Action::Input { channel, bytes, .. } => {
                self.machine.input(&Input { processor, channel: *channel, bytes: bytes.clone() }, tag);
            }
            Action::Tag { places, .. } if tag != 0 => {
                if let Some(processor) = self.machine.processors_mut().get_mut(processor) {
                    places.iter().for_each(|place| _ = add_tag(processor, place, tag));
                }
            }
            Action::TaintOn(_) | Action::TaintOff => self.tell_inner_tags(),
            Action::Tag { .. } | Action::Mark(_) => {}
        }
        Ok(())
    }

    /// All that is known about tags, but for those of pages.
    pub fn save_tags(&self) -> TagState {
        let editor = self.editor.as_ref().map(|editor| editor.save());
        TagState { port: self.port.clone(), sections: Some(self.machine.save_tags()), editor }
    }

    /// Follows a restore of the machine's sections.
    pub fn restore_tags(&mut self, rules: &Rules, state: &TagState) -> Result<(), RestoreError> {
        self.port = state.port.clone();
        match (&mut self.editor, &state.editor) {
            (Some(editor), Some(saved)) => editor.restore(saved)?,
            _ => self.editor = rules.new_editor(),
        }
        self.tell_inner_tags();
        // With a source inside the machine, only the first checkpoint has no tags of its own.
        if state.sections.is_none() {
            self.tag_at_power_on(rules);
        }
        state.sections.as_ref().map_or(Ok(()), |sections| self.machine.restore_tags(sections))
    }
}

/// Returns `None` if the processor has no such place.
fn add_tag(processor: &mut Processor, place: &TaggedPlace, tag: u8) -> Option<()> {
    match place {
        TaggedPlace::Memory(range) => {
            let (start, length) = (PhysAddr(range.start), range.end.checked_sub(range.start)? as usize);
            let tags: Vec<u8> = processor.state.memory.read_tags(start, length)?.iter().map(|old| old | tag).collect();
            processor.state.memory.write_tags(start, &tags)
        }
        TaggedPlace::Register(name) => {
            let registers = &processor.architecture().layout().registers;
            let bytes = registers.iter().find(|register| register.name == *name)?.bytes.clone();
            processor.state.registers_mut().tags_mut()[bytes].iter_mut().for_each(|old| *old |= tag);
            Some(())
        }
    }
}
