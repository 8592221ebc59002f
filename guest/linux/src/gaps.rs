//! What a kernel does not let us read.

use std::fmt;

use serde::Serialize;
use sysemu_text::Escaped;

/// The oldest and the newest Linux that this release is tested with.
const TESTED_VERSIONS: (&str, &str) = ("5.10", "7.3");

/// A part of what sysemu reads from a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    /// The functions at which taint is cut.
    TaintCuts,
    /// Processes and their mappings, without which nothing below is read.
    Processes,
    /// Which pages are free, and what the others are for.
    Pages,
    /// The paths of files in the page cache.
    FileNames,
    /// The buffers of terminals, pipes and sockets, and saved registers.
    Buffers,
    /// Which cache a slab object is in, and whether it is freed.
    SlabObjects,
    Swap,
    Disk,
    KernelStacks,
}

impl Feature {
    /// Whether a finding can have another owner without it, and not only a poorer description.
    pub fn decides_owners(self) -> bool {
        !matches!(self, Self::TaintCuts | Self::SlabObjects | Self::KernelStacks)
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::TaintCuts => "the functions at which taint must be cut",
            Self::Processes => "the processes and memory owners",
            Self::Pages => "the owners of pages",
            Self::FileNames => "the names of cached files",
            Self::Buffers => "the kernel's buffers",
            Self::SlabObjects => "the slab objects",
            Self::Swap => "the owners of swap",
            Self::Disk => "the owners of disk blocks",
            Self::KernelStacks => "the kernel's call stacks",
        })
    }
}

/// Something that cannot be read from a kernel, with the way out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub feature: Feature,
    /// As `uname -r` prints it.
    pub version: String,
    pub cause: String,
    pub remedy: String,
}

impl Gap {
    /// The kernel lacks something that one of its build options adds.
    pub(crate) fn built_without(feature: Feature, version: &str, option: &str) -> Self {
        let (cause, remedy) = (format!("it was built without {option}"), "build it with that option, as Debian does");
        Self { feature, version: version.into(), cause, remedy: remedy.into() }
    }

    /// The kernel differs from all that this release knows.
    pub fn unknown_layout(feature: Feature, version: &str, cause: impl Into<String>) -> Self {
        let (oldest, newest) = TESTED_VERSIONS;
        let remedy = format!("use a newer sysemu, or choose a 64-bit Linux from {oldest} to {newest} with --mirror");
        Self { feature, version: version.into(), cause: cause.into(), remedy }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { feature, version, cause, remedy } = self;
        write!(f, "cannot read {feature} in Linux {}, since {cause}; {remedy}", Escaped(version))
    }
}
