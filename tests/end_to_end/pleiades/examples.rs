//! The programs in `examples/pleiades`.

use std::collections::BTreeSet;

use super::lab::{compiled, example, numbers, read, record, run, run_with_kills, seeds};
use crate::support::Folder;

fn parking(induces_deadlock: bool, options: &str) -> Folder {
    let (source, test) = (example("parking.c"), "if (spot == NULL) {\n");
    assert_eq!(source.matches(test).count(), 1);
    // Both motes of a ring then hold `spot` for reading, and both want to write it.
    let source =
        if induces_deadlock { source.replace(test, &format!("{test}wait(400), wait(400);\n")) } else { source };
    compiled(&source, &example("parking.toml"), options)
}

/// The time of the slowest request, if each of ten cars got a free spot than which none was nearer.
fn slowest_request(output: &str) -> Option<u64> {
    let (mut free, mut slowest) = (BTreeSet::from_iter(0..10u64), 0);
    for (car, line) in (1..).zip(output.lines()) {
        let [number, spot, milliseconds] = numbers(line)[..] else { return None };
        if number != car || !free.remove(&spot) || free.iter().any(|other| other.abs_diff(5) < spot.abs_diff(5)) {
            return None;
        }
        slowest = slowest.max(milliseconds);
    }
    free.is_empty().then_some(slowest)
}

#[test]
fn ten_cars_get_the_ten_nearest_spots_with_and_without_deadlocks() {
    for induces_deadlock in [false, true] {
        let (folder, mut slowest, mut deadlocks) = (parking(induces_deadlock, ""), 0, 0);
        for seed in seeds(2, 100) {
            let output = record(&folder, seed);
            slowest = slowest.max(slowest_request(&output).unwrap_or_else(|| panic!("seed {seed}:\n{output}")));
            let count = read(&folder, 0, "pl_deadlocks", 2);
            assert_eq!(count > 0, induces_deadlock, "seed {seed} had {count} deadlocks");
            deadlocks += count;
        }
        println!("deadlocks: {deadlocks}; slowest request: {slowest} ms");
        assert!(slowest < 10_000, "{slowest} ms");
    }
}

#[test]
fn without_locks_a_car_takes_two_spots() {
    for induces_deadlock in [false, true] {
        let (folder, seeds) = (parking(induces_deadlock, "--no-locks"), seeds(2, 100));
        let wrong = seeds.clone().filter(|&seed| run(&folder, seed).contains("the street is full")).count();
        println!("wrong: {wrong} of {}", seeds.end);
        assert!(wrong > 0);
    }
}

/// All that is sent until the program has ended, with the radio's headers and acknowledgements.
fn bytes_to_gather(options: &str) -> u64 {
    /// In hexadecimal digits, after the MAC header: the kind of message that switches a mote off.
    const STOP: (std::ops::Range<usize>, &str) = (18..20, "0b");
    let folder = compiled(&example("gathering.c"), &example("gathering.toml"), options);
    assert_eq!(record(&folder, 0), "mote 4 knows of 5 motes\n");
    let answer = folder.run("query run.rec --packets --json").exits(0).json();
    let packets = answer["packets"].as_array().unwrap();
    let bytes = |packet: &serde_json::Value| packet["length"].as_u64().unwrap();
    let until_end =
        packets.iter().take_while(|it| it["bytes"].as_str().unwrap().get(STOP.0) != Some(STOP.1)).map(bytes).sum();
    println!("{options}: {until_end} bytes, and {} with switching off", packets.iter().map(bytes).sum::<u64>());
    until_end
}

#[test]
fn migration_cuts_the_bytes_for_gathering_sixfold() {
    let (with, without) = (bytes_to_gather(""), bytes_to_gather("--no-migration"));
    assert!(with > 0 && without >= 6 * with, "{with} bytes, and {without} without migration");
}

/// For each round, its leaders with their estimates.
fn elections(output: &str) -> Vec<Vec<[u64; 3]>> {
    let mut rounds = vec![Vec::new(); 3];
    for line in output.lines() {
        let [round, leader, x, y] = numbers(line)[..] else { panic!("{output}") };
        rounds[round as usize - 1].push([leader, x, y]);
    }
    rounds.iter_mut().for_each(|leaders| leaders.sort_unstable());
    rounds
}

#[test]
fn forty_motes_elect_leaders_and_replace_one_that_dies() {
    let folder = compiled(&example("pursuit.c"), &example("pursuit.toml"), "");
    for seed in seeds(1, 20) {
        // Mote 30 leads at the second evader, and dies between the first two rounds. Mote 29 is the next nearest.
        let rounds = elections(&run_with_kills(&folder, &[(30, 3.9)], seed));
        for (leaders, expected) in rounds.iter().zip([[9, 30], [9, 29], [9, 29]]) {
            assert_eq!(leaders.iter().map(|it| it[0]).collect::<Vec<_>>(), expected, "seed {seed}: {rounds:?}");
            for ([_, x, y], evader) in leaders.iter().zip([(11, 9), (58, 31)]) {
                assert!(x.abs_diff(evader.0) <= 5 && y.abs_diff(evader.1) <= 5, "seed {seed}: {rounds:?}");
            }
        }
    }
}
