//! `report` on a network, in Chromium.

use super::lab::record_topology;
use super::network::mote;
use crate::audit_reports::rendered;
use crate::support::Folder;

/// The cells of each row of a table.
fn rows(page: &str, id: &str) -> Vec<Vec<String>> {
    let table = page.split_once(&format!("<table id=\"{id}\">")).unwrap().1.split_once("</table>").unwrap().0;
    let cells = |row: &str| row.split("<td>").skip(1).map(|cell| cell.split_once('<').unwrap().0.to_owned()).collect();
    table.split("<tr>").skip(2).map(cells).collect()
}

#[test]
fn the_page_shows_the_map_the_timeline_the_links_and_the_energy() {
    let folder = Folder::new();
    let motes = [mote("beacon", 0, "0s"), mote("receive", 10, "0s"), mote("broadcast", 200, "0s")].concat();
    let events = "[[event]]\nat = '0.6s'\nkill = 1\n[[event]]\nat = '1.1s'\nreboot = 1\n[[event]]\nat = '1s'\nmove = 2\nposition = [150, 30]";
    record_topology(&folder, &format!("{motes}{events}"), "--for 1.3s");
    folder.run("report -o net.html").exits(0).prints("Motes shown: 3");
    let page = rendered(&folder, "net.html");
    // Of five frames, two came while the receiver was dead.
    assert_eq!(rows(&page, "links"), [["0", "1", "5", "3", "0", "0", "2", "0", "0", "60.0%"]]);
    let totals = rows(&page, "motes");
    let share = |mote: usize| totals[mote][4].trim_end_matches('%').parse::<f64>().unwrap();
    assert!(share(0) < 2.0 && (share(1) - 100.0 * 0.8 / 1.3).abs() < 1.0 && totals[1][2] == "1", "{totals:?}");
    let joules = folder.run("analyze energy --mote 1 --json").json()["joules"].as_f64().unwrap();
    assert_eq!(totals[1][10], format!("{:.3}", 1000.0 * joules));
    let counts = ["mote", "link fair", "moved", "frame", "restart", "state sending"]
        .map(|class| page.matches(&format!("class=\"{class}\"")).count());
    assert_eq!(counts, [3, 1, 1, 10, 1, 2]);
    assert!(page.contains("class=\"state green\"") && page.contains("<div id=\"history\" hidden"), "{page}");

    folder.run("report -o net.html --mote 2 --taint adc").exits(0);
    let page = rendered(&folder, "net.html");
    assert!(page.matches("data-mote=").count() == 1 && page.contains("class=\"copy "), "{page}");
}
