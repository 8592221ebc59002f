//! A password typed into a ready guest, and where it went.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use sysemu_flows::{Investigation, Snapshot};
use sysemu_replay::{Destination, Recording};
use sysemu_taint::{Settings, Source};

use sysemu_session::{
    Activity, Frontend, Hardware, LinuxOptions, Motes, RunConfig, RunOptions, Script, TaintChoice, Workload, linux,
    replay_with_tags, run,
};

/// A script, and what each of its marks means.
struct Scenario {
    guest: &'static str,
    script: &'static str,
    marks: [(&'static str, &'static str); 2],
}

const LINUX: Scenario = Scenario {
    guest: "linux",
    script: r##"
        taint off
        wait "# "
        type "sh\n"
        wait "# "
        type "read -s -p 'Password: ' password\n"
        wait "\nPassword: "
        taint on
        type "correct horse"
        taint off
        type "\n"
        wait "# "
        mark read
        type "exit\n"
        wait "# "
        mark gone"##,
    marks: [("read", "While the shell that read the password lives"), ("gone", "After that shell has exited")],
};

const TINY: Scenario = Scenario {
    guest: "tiny",
    script: r#"
        taint off
        wait "login: "
        type "alice\n"
        wait "Password: "
        taint on
        type "correct horse"
        taint off
        mark typed
        type "\n"
        wait "$ "
        mark logged-in"#,
    marks: [("typed", "Before Enter is pressed"), ("logged-in", "After the login has wiped its buffers")],
};

const MOTES: Scenario = Scenario {
    guest: "micaz",
    script: r#"
        sleep 100ms
        mark started
        wait "from 0\n"
        mark received"#,
    marks: [("started", "Before mote 0 has sent anything"), ("received", "After mote 1 has received one reading")],
};

/// What the demonstration found.
#[derive(Clone, Debug, Serialize)]
pub struct Demo {
    /// `linux`, `tiny` or `micaz`.
    pub guest: &'static str,
    pub recording: PathBuf,
    pub stages: Vec<DemoStage>,
}

/// The tainted bytes at one of the recording's marks.
#[derive(Clone, Debug, Serialize)]
pub struct DemoStage {
    pub mark: &'static str,
    pub title: &'static str,
    #[serde(flatten)]
    pub snapshot: Snapshot,
}

/// Records the demonstration in `destination`. Without `linux`, or if Linux cannot be had, it uses the tiny guest.
pub fn demo(linux: Option<LinuxOptions>, destination: Destination, frontend: &mut dyn Frontend) -> Result<Demo> {
    let linux = linux.filter(|options| {
        let problem = linux::obtain(options, frontend).err();
        problem
            .inspect(|it| frontend.remark(&format!("{it:#}\nThere is no Linux guest, so this is the tiny one.")))
            .is_none()
    });
    let (scenario, guest) = match linux {
        Some(options) => (LINUX, Workload::Linux(Hardware::default(), options)),
        None => (TINY, Workload::Tiny(Hardware::default())),
    };
    perform(&scenario, guest, Source::Keyboard, destination, frontend)
}

/// Records a mote that sends its key to another by mistake.
pub fn mote_demo(destination: Destination, frontend: &mut dyn Frontend) -> Result<Demo> {
    let guest = Workload::Motes(Motes::of_firmware(&["example:leak", "example:receive"])?);
    perform(&MOTES, guest, Source::Symbol("key".into()), destination, frontend)
}

fn perform(
    scenario: &Scenario,
    guest: Workload,
    source: Source,
    destination: Destination,
    frontend: &mut dyn Frontend,
) -> Result<Demo> {
    let path = destination.path.clone();
    let taint = Settings { sources: source.into(), ..Settings::default() };
    let run_options = RunOptions { taint, seed: Some(0), destination: Some(destination), ..RunOptions::default() };
    let script = Some(Script::parse("the demo's script", scenario.script)?);
    run(&RunConfig { console: guest.usual_console(), guest, mote: None, script, run_options }, frontend)?;

    frontend.activity(Activity::Replaying);
    let recording = Recording::open(&path)?;
    let replay = replay_with_tags(&recording, TaintChoice::default())?;
    let mut investigation = Investigation::new(&replay, recording.end().point(), 0)?;
    let mut stages = Vec::new();
    for (mark, title) in scenario.marks {
        investigation.move_to(recording.resolve(&mark.parse()?, 0)?, 0)?;
        let mut snapshot = investigation.where_tainted()?;
        investigation.name_writers(&mut snapshot.findings)?;
        stages.push(DemoStage { mark, title, snapshot });
    }
    frontend.activity(Activity::Idle);
    Ok(Demo { guest: scenario.guest, recording: path, stages })
}
