//! `--taint symbol:NAME`: a variable of a mote's firmware as a source.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use sysemu_core::{Control, Interest, Probe, RestoreError, Section, State, Step, Watch};
use sysemu_guest::attached_programs;
use sysemu_images::{Firmware, Variable};
use sysemu_replay::{Board, Description, InitialTag, Recording, Rules, TagEditor};
use sysemu_taint::{Source, Sources, Tagger};

use super::units::index_of;

/// Resolves the symbols among the sources of `rules` against each mote's ELF file.
pub(crate) fn add_symbols(mut rules: Rules, programs: &[Option<Vec<u8>>]) -> Result<Rules> {
    let (sources, mut computed) = (rules.settings.sources.clone(), Vec::new());
    for listed in sources.iter() {
        let Source::Symbol(name) = &listed.source else { continue };
        let (tag, before) = (Tagger::new(&sources).tag(&listed.source), rules.initial.len() + computed.len());
        for (processor, program) in programs.iter().enumerate() {
            match program.as_ref().and_then(|file| Firmware::parse(file).ok()?.variable(name)) {
                Some(Variable::Initialised(range)) => rules.initial.push(InitialTag { processor, range, tag }),
                Some(Variable::Computed(range)) => computed.push((processor, range, tag)),
                None => {}
            }
        }
        let is_found = rules.initial.len() + computed.len() > before;
        ensure!(is_found, "no mote's firmware has a variable called {name:?}; it must be an ELF file with symbols");
    }
    if !computed.is_empty() {
        ensure!(rules.editor.is_none(), "--declassify cannot be combined with a symbol that has no initial value");
        rules.editor = Some(Arc::new(move || Box::new(ComputedVariables(computed.clone()))));
    }
    Ok(rules)
}

/// Checks that each `adc:ID` names a mote.
pub(crate) fn check_sensors(sources: &Sources, description: &Description) -> Result<()> {
    for listed in sources.iter() {
        match (&listed.source, &description.board) {
            (Source::AdcOf(id), Board::Micaz(config)) => {
                _ = index_of(config, *id).context(format!("--taint adc:{id}"))?
            }
            (Source::AdcOf(id), Board::Pc(_)) => bail!("--taint adc:{id} needs a network of motes, and this is a PC"),
            _ => {}
        }
    }
    Ok(())
}

/// Resolves the symbols against the files that a recording holds.
pub(crate) fn add_recorded_symbols(rules: Rules, recording: &Recording) -> Result<Rules> {
    check_sensors(&rules.settings.sources, recording.description())?;
    if !rules.settings.sources.iter().any(|listed| matches!(listed.source, Source::Symbol(_))) {
        return Ok(rules);
    }
    add_symbols(rules, &attached_programs(recording, Some)?)
}

/// Tags each byte but zero that is stored in a variable with no initial value, so that wiping it leaves it clean.
struct ComputedVariables(Vec<(usize, Range<u64>, u8)>);

impl Probe for ComputedVariables {
    fn interest(&self, index: usize) -> Interest {
        let own = self.0.iter().filter(|(processor, ..)| *processor == index);
        let watches =
            own.map(|(_, range, _)| Watch { range: range.clone(), physical: true, reads: false, writes: true });
        Interest { watches: watches.collect(), ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        for access in step.accesses.iter().filter(|access| access.write && !access.port) {
            for (offset, (&byte, &old)) in (0..).zip(access.bytes.iter().zip(&access.tags)) {
                let address = access.physical + offset;
                let holding = self
                    .0
                    .iter()
                    .filter(|(processor, range, _)| *processor == step.processor && range.contains(&address.0));
                let tag = holding.fold(0, |all, (.., tag)| all | tag);
                if byte != 0 && tag != 0 {
                    state.memory.write_tags(address, &[old | tag]);
                }
            }
        }
        Control::Continue
    }
}

impl TagEditor for ComputedVariables {
    fn save(&self) -> Section {
        Section::encode("variables", 1, &())
    }

    fn restore(&mut self, _: &Section) -> Result<(), RestoreError> {
        Ok(())
    }
}
