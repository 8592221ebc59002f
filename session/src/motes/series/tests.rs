use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn read(name: &str, text: &str) -> Result<Vec<(u64, f64)>> {
    let sensor = Sensor { name, others: vec!["microphone"], is_in_volts: name == "battery" };
    Ok(parse(text, &sensor)?.into_iter().map(|sample| (sample.time.0, sample.value)).collect())
}

#[track_caller]
fn assert_all_alike(texts: &[&str]) {
    let results = texts.iter().map(|text| (text, read("light", text).map_err(|error| format!("{error:#}"))));
    let wrong: Vec<_> = results.filter(|(_, result)| *result != Ok(vec![(0, 10.0), (1_500_000_000, 1000.0)])).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn any_separator_and_locale_gives_the_same_series() {
    assert_all_alike(&[
        "0,10\n1.5,1000",
        "0 10\n1.5  1000\n",
        "0\t10\n1.5\t1000",
        "0|10\n1.5|1000",
        "0,10 # dark\n1.5,1000 # the lamp is on",
        "sep=;\n# note\ntime;value\n0;10\n;\n\n1,5;1\u{a0}000\n",
        "Zeit;Wert\n0;10\n1,5;1 000",
        "\"t\",\"microphone\",\"LIGHT\"\n0,0,10\n1500ms, 0, \"1000\"",
        "time,light,note\n0,10,\"two\nlines\"\n1.5,1000 steps,\"a;b\"",
    ]);
}

#[test]
fn a_unit_of_time_counts_wherever_the_heading_has_it() {
    assert_all_alike(&[
        "Light in the lab,,\n,,\n,Light (steps),Time (ms)\n,10,0\n,1000,1500\n",
        "time,light\nmin,steps\n0,10\n\"0,025\",1000",
        "time,light\n[ms],\n0,10\n1500,1000",
        "time (milliseconds),light\n0,10\n1500,1000",
        "Minutes,light\n0,10\n0.025,1000",
        "time (ms) light\n0 10\n1500 1000",
        "millis,light\n0,10\n1500,1000",
        "timeMs,lightLevel\n0,10\n1500,1000",
        "elapsed_us,light_raw\n0,10\n1500000,1000",
        "time [10 ms],light\n0,10\n150,1000",
        "Zeit (ms);Licht\n0;10\n1500;1000",
        "# time (ms), light\n0,10\n1500,1000",
        "# Made by logger 2\n#light\tms\n10\t0\n1000\t1500",
        "# time_ms light\n0,10\n1500,1000",
    ]);
}

#[test]
fn titles_footers_and_other_columns_change_nothing() {
    assert_all_alike(&[
        "Sampled every 5 min\nEvery 2 h, in the lab\ntime of day,light\n0,10\n1.5,1000",
        "Day one, office window\ntime,light\n0,10\n1.5,1000",
        "Day one, office window\n0,10\n1.5,1000",
        "Light readings, 2024\ntime,light\n0,10\n1.5,1000",
        "Light readings, 2024\n0,10\n1.5,1000",
        "2024\nRun,3,4\nTime zone,UTC\ntime,light\n0,10\n1.5,1000",
        "time,light\n0,10\n1.5,1000\nTotal,1010\nExported on 1 May; do not edit",
        "time,light\n0,10\ntime,light\n1.5,1000",
        "sample,sec,light\n1,0,10\n2,1.5,1000",
        "sample,Zeit,light\n1,0,10\n2,1.5,1000",
        ",time,value\n0,0,10\n1,1.5,1000",
        "time,temperature (\u{fffd}C),light\n0,20,10\n1.5,21,1000",
        "time,light,microphone\n0,10,1\n0.2,,2\n1.5,1000,3\n2,,4",
    ]);
}

#[test]
fn clock_times_and_dates_count_from_the_first_row() {
    assert_all_alike(&[
        "time,light\n0:00:00,10\n0:00:01.5,1000",
        "time,light\n00:00.0,10\n00:01.5,1000",
        "time;light\n14:59:59,0;10\n15:00:00,5;1000",
        "time,light\n11:59:59 AM,10\n12:00:00.5 PM,1000",
        "timestamp,light\n2024-02-29T23:59:59Z,10\n2024-03-01T01:00:00.5+01:00,1000",
        "date,time,light\n2024-12-31,23:59:59,10\n2025-01-01,00:00:00.5,1000",
        "date,time,light\n01/02/2024,12:00:00,10\n01/02/2024,12:00:01.5,1000",
    ]);
    assert_eq!(read("light", "time (hh:mm),light\n9:00,1\n9:02,2").unwrap()[1], (120_000_000_000, 2.0));
}

#[test]
fn a_battery_may_be_in_millivolts() {
    for text in ["time,battery (mV)\n0,2500", "time,battery_mV\n0,2500", "time,battery\n0,2.5 V"] {
        assert_eq!(read("battery", text).unwrap(), [(0, 2.5)], "{text}");
    }
}

#[test]
fn what_is_doubtful_is_refused_with_its_cause() {
    let cases = [
        ("2,1\n\n# note\n\n1,1", "line 5: the time goes backwards"),
        ("t,v\n0,x", "line 2: \"x\" is not a number"),
        ("0,\"1,000\"", "line 1: the mark in \"1,000\" could"),
        ("0,5;1\n1;1.000", "line 2: the mark in \"1.000\" could"),
        ("#DIV/0!,1\n1,2", "line 1: a time is seconds"),
        ("0,1\ninf,2", "line 2: a time is seconds"),
        ("0,1\n,2", "line 2: the reading has no time"),
        ("timestamp,light\n1700000000,1", "line 2: this time is a date"),
        ("date,light\n45000.5,1", "line 2: a date must be written like"),
        ("time,light\n01/02/2024 10:00,1", "line 2: cannot tell the date"),
        ("time,light\n10:00,1\n10:05,2", "line 2: 10:00 could be hours and minutes"),
        ("time,light\n0:30:00,1", "line 2: the first time could be on a stopwatch"),
        ("time (ticks),light\n0,1", "line 2: the unit of \"time (ticks)\" is unknown"),
        ("time (\u{fffd}s),light\n0,1", "line 2: the unit of"),
        ("Times are in ms\ntime,light\n0,1", "line 3: line 1 speaks of a unit of time"),
        ("time,light (lux)\n0,1", "the values are in \"lux\""),
        ("time,light %\n0,1", "the values are in \"%\""),
        ("time,light\n0,1 V", "line 2: the values are in \"v\""),
        ("sample,light\n1,5\n2,6", "no column holds times"),
        ("time,light\n0,1\n0,4,7", "line 3 has more numbers than there are headings"),
        ("time,light,note\n0,1,\"open\n1,2,", "line 2: a quote is opened and not closed"),
        ("mote,time,light\n1,0,5\n2,0,6", "it holds several motes' readings"),
        ("time,light,light\n0,1,2", "several columns are headed \"light\""),
        ("time,microphone\n0,1", "no column is headed \"light\""),
        ("0,1,2", "no column is headed \"light\""),
        ("time,light", "it holds no readings"),
    ];
    let results = cases.map(|(text, cause)| (text, cause, read("light", text).map_err(|error| format!("{error:#}"))));
    let wrong: Vec<_> =
        results.iter().filter(|(_, cause, it)| !it.as_ref().is_err_and(|it| it.starts_with(cause))).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]
    #[test]
    fn whatever_parses_is_in_order(text in "([0-9]{1,3}|,|,|;|\n|\n|\t|\"|#|:|e99|-|nan|ms|time|light|é){0,16}") {
        prop_assert!(read("light", &text).unwrap_or_default().is_sorted_by_key(|(time, _)| *time));
    }
}
