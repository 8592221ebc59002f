//! What people write: scripts, topologies, sensor files, the values of options, and key files.

use sysemu_flows::KeyBlock;
use sysemu_guest::Place;
use sysemu_host::Forward;
use sysemu_replay::TimeExpr;
use sysemu_session::{MoteOptions, Motes, Script};
use sysemu_taint::{Policy, Sources};
use sysemu_text::{decode, parse_duration, parse_size, with_newlines};

use crate::Parser;
use crate::scratch::{made_by, with_file};

pub const PARSERS: &[Parser] = &[
    Parser { name: "script", samples: || vec![include_bytes!("../samples/script.txt").into()], parse: script },
    Parser { name: "topology", samples: || vec![include_bytes!("../samples/network.toml").into()], parse: topology },
    Parser { name: "sensor file", samples: || SERIES.map(Vec::from).into(), parse: sensor_file },
    Parser { name: "option", samples: || OPTIONS.map(Vec::from).into(), parse: option },
    Parser { name: "key file", samples: key_files, parse: key_file },
];

const SERIES: [&str; 7] = [
    "time,light\n0,300\n1.5,1023\n2000ms,7\n",
    "time;battery;light\n0;3,0;10\n1,5;2,9;20,5\n",
    "Field test 2024, day 2\n# row\ttime (ms)\tlight (steps)\n1\t0\t300\n2\t500\t\n3\t900\t7\n",
    "date,time,light\n2024-03-01,23:59:58,300\n2024-03-02,00:00:01.5,310\n",
    "\"timestamp\",\"light\"\n\"2024-03-01T10:00:00Z\",\"1\"\n\"2024-03-01T10:00:05Z\",\"2\"\n",
    "time,battery [mV]\n0 s,3000\n1 s,2900\n",
    "0 300\n1 400\n",
];
const OPTIONS: [&str; 8] = [
    "1.5 GiB",
    "1h 30,5min",
    "t=logged-in+2s",
    "71:0x7ffc1000",
    "keyboard,pw=file:/etc/key,symbol:key",
    "lookup-table,zero-output",
    "8080:80",
    "t=123456",
];

fn script(file: &[u8]) -> bool {
    let text = with_newlines(&decode(file).text);
    let error = Script::parse("script", &text).err();
    assert!(error.iter().all(|error| (1..=text.lines().count()).contains(&error.line)));
    assert!(error.iter().all(|error| !error.to_string().contains(char::is_control)));
    error.is_none()
}

/// Whether they load. An error must name the file.
fn loads(options: &MoteOptions, name: &str) -> bool {
    Motes::load(options).inspect_err(|error| assert!(format!("{error:#}").contains(name))).is_ok()
}

fn topology(file: &[u8]) -> bool {
    let options = |path: &std::path::Path| MoteOptions { topology: Some(path.into()), ..MoteOptions::default() };
    with_file("network.toml", file, |path| loads(&options(path), "network.toml"))
}

fn sensor_file(file: &[u8]) -> bool {
    with_file("readings.csv", file, |path| {
        let as_sensor = |name: &str| {
            let sensors = vec![format!("{name}={}", path.display()).parse().unwrap()];
            let options = MoteOptions { firmware: Some("example:blink".into()), sensors, ..MoteOptions::default() };
            loads(&options, "readings.csv")
        };
        as_sensor("light") | as_sensor("battery")
    })
}

fn option(value: &[u8]) -> bool {
    let text = String::from_utf8_lossy(value);
    parse_size(&text).is_ok()
        | parse_duration(&text).is_ok()
        | text.parse::<TimeExpr>().is_ok()
        | text.parse::<Place>().is_ok()
        | text.parse::<Sources>().is_ok()
        | text.parse::<Policy>().is_ok()
        | text.parse::<Forward>().is_ok()
}

fn key_files() -> Vec<Vec<u8>> {
    let commands = [
        "openssl genpkey -algorithm ed25519 -out out",
        "openssl genpkey -algorithm ed25519 -outform der -out out",
        "openssl ecparam -name prime256v1 -genkey -out out",
        "openssl genrsa -traditional -out out 512",
        "openssl genrsa -out out 512",
        "ssh-keygen -q -t ed25519 -N '' -f out",
        "ssh-keygen -q -t ecdsa -N '' -f out",
    ];
    commands.map(|command| made_by(command, &[])).into()
}

fn key_file(file: &[u8]) -> bool {
    let blocks = KeyBlock::all_in(file);
    for block in &blocks {
        assert!(file.get(block.extent.clone()).is_some());
        for part in &block.private {
            assert!(block.body.get(part.clone()).is_some());
            assert!(block.places_of(part.clone()).iter().all(|&place| place < file.len()));
        }
    }
    !blocks.is_empty()
}
