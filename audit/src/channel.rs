//! The ways by which bytes leave a process, other than files.

use sysemu_flows::{Finding, Scanner, Space};
use sysemu_guest::{Owner, OwnerKind};
use sysemu_linux::Destination;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    Stdout,
    Stderr,
    Terminal,
    Syslog,
    Socket,
}

impl Channel {
    const ALL: [Self; 5] = [Self::Stdout, Self::Stderr, Self::Terminal, Self::Syslog, Self::Socket];

    /// The one that `finding` was sent on.
    pub fn of(finding: &Finding) -> Option<Self> {
        let symbol = finding.owner.symbol.as_deref().filter(|_| finding.space == Space::Device)?;
        Self::ALL.into_iter().find(|channel| channel.name() == symbol)
    }

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// All that `--allow` knows it by.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Stdout => &["stdout", "output"],
            Self::Stderr => &["stderr", "output"],
            Self::Terminal => &["terminal", "stdout", "stderr", "output"],
            Self::Syslog => &["syslog"],
            Self::Socket => &["socket", "network"],
        }
    }

    /// The findings in some of what was sent on it. Each address is an offset into `bytes`.
    pub fn findings(self, scanner: Scanner, bytes: &[u8], tags: &[u8]) -> Vec<Finding> {
        let verb = if matches!(self, Self::Syslog | Self::Socket) { "sent" } else { "printed" };
        let (symbol, detail) = (Some(self.name().into()), Some(format!("{verb} by the program")));
        let owner = Owner { kind: OwnerKind::Device, symbol, detail, ..Owner::default() };
        let findings = scanner.in_buffer(Space::Device, bytes, tags).into_iter();
        findings.map(|finding| Finding { owner: owner.clone(), ..finding }).collect()
    }
}

impl From<Destination> for Channel {
    fn from(destination: Destination) -> Self {
        match destination {
            Destination::Socket => Self::Socket,
            Destination::Log => Self::Syslog,
            Destination::Terminal => Self::Terminal,
        }
    }
}
