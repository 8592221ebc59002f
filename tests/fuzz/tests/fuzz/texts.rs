//! What people write: scripts, topologies, sensor series, sizes and times.

use std::fs;

use sysemu_fuzz::{fuzz, mutate_text};
use sysemu_session::{MoteOptions, Motes, Script};
use sysemu_text::{decode, parse_duration, parse_size, with_newlines};

const SCRIPT: &str = r#"taint off  # at first
wait "login: " 1.5 s
type "alice\n\x1b\"\\"
taint on password
send "é"
sleep 1h 30min
mark logged-in
secret
check locked
"#;

const TOPOLOGY: &str = r#"firmware = "example:blink"
range = 12.5
loss = 0.1
noise = 3
[[mote]]
id = 1
position = [0, 0.5]
boot = "10ms"
sensors = { light = 300, battery = 2.9 }
[[mote]]
id = 2
position = [10, 0, 1]
[[link]]
from = 1
to = 2
loss = 0.5
[[inject]]
at = "1.5s"
mote = 2
frame = "41 88 01 22 00 ff ff"
"#;

const SERIES: [&str; 2] = ["time,light\n0,300\n1.5,1023\n2000ms,7\n", "time;battery;light\n0;3,0;10\n1,5;2,9;20,5\n"];

#[test]
fn scripts() {
    fuzz(5000, |random| {
        let text = with_newlines(&decode(&mutate_text(random, SCRIPT)).text);
        let error = Script::parse("script", &text).err();
        assert!(error.iter().all(|error| (1..=text.lines().count()).contains(&error.line)));
        assert!(error.iter().all(|error| !error.to_string().contains(char::is_control)));
        error.is_none()
    });
}

#[test]
fn sizes_and_times() {
    fuzz(5000, |random| {
        let sample = ["1.5 GiB", "1h 30,5min"][random.usize(..2)];
        let text = String::from_utf8_lossy(&mutate_text(random, sample)).into_owned();
        parse_size(&text).is_ok() | parse_duration(&text).is_ok()
    });
}

#[test]
fn topologies() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("network.toml");
    let options = MoteOptions { topology: Some(path.clone()), ..MoteOptions::default() };
    fuzz(2000, |random| {
        fs::write(&path, mutate_text(random, TOPOLOGY)).unwrap();
        Motes::load(&options).inspect_err(|error| assert!(format!("{error:#}").contains("network.toml"))).is_ok()
    });
}

#[test]
fn sensor_series() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("light.csv");
    let sensors = vec![format!("light={}", path.display()).parse().unwrap()];
    let options = MoteOptions { firmware: Some("example:blink".into()), sensors, ..MoteOptions::default() };
    fuzz(2000, |random| {
        let sample = SERIES[random.usize(..SERIES.len())];
        fs::write(&path, mutate_text(random, sample)).unwrap();
        Motes::load(&options).inspect_err(|error| assert!(format!("{error:#}").contains("light.csv"))).is_ok()
    });
}
