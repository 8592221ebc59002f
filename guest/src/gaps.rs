//! What an answer about a machine lacks because its kernel cannot be read.

use std::any::Any;

use sysemu_core::Machine;
use sysemu_linux::{Feature, Gap};
use sysemu_pc::Pc;
use sysemu_taint::Cut;

use crate::software::Guest;

impl Guest {
    /// What cannot be read on `machine`, whose taint is cut at `cuts`. A drive that it does not have is left out.
    pub fn gaps(&self, machine: &dyn Machine, cuts: &[Cut]) -> Vec<Gap> {
        let (version, own) = match self {
            Self::Linux(kernel) => (kernel.version(), kernel.gaps()),
            Self::Bare(programs) => match programs.first().and_then(|program| program.unreadable_linux.as_ref()) {
                Some(gap) => (gap.version.as_str(), std::slice::from_ref(gap)),
                None => return Vec::new(),
            },
        };
        let config = (machine as &dyn Any).downcast_ref::<Pc>().map(Pc::config);
        let is_relevant = |gap: &&Gap| match gap.feature {
            Feature::Swap => config.is_some_and(|config| config.swap_bytes != 0),
            Feature::Disk => config.is_some_and(|config| config.disk_bytes != 0),
            _ => true,
        };
        self.missing_cut(version, cuts).into_iter().chain(own.iter().filter(is_relevant).cloned()).collect()
    }

    fn missing_cut(&self, version: &str, cuts: &[Cut]) -> Option<Gap> {
        let mut needed = Cut::in_linux(|_| Some(0..0)).into_iter().map(|cut| cut.function);
        let name = needed.find(|name| cuts.iter().all(|cut| cut.function != *name))?;
        let gap = Gap::unknown_layout(Feature::TaintCuts, version, format!("{name} was not found at its boot"));
        let is_found_now = matches!(self, Self::Linux(kernel) if kernel.symbols().get(&name).is_some());
        Some(if is_found_now { Gap { remedy: "record the run again with this sysemu".into(), ..gap } } else { gap })
    }
}
