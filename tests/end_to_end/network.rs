//! Secrets that come and go through the network card.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Folder, SYSEMU};

const FORM: &str = "password=Tr0ub4dor-and-3";

#[test]
fn a_posted_password_is_traced_from_the_card_to_the_server_and_out_again() {
    let folder = Folder::new();
    folder.compile("web-server.c", false);
    folder.write("script", "wait \"# \"\nsend \"./web-server\\n\"\nwait \"served\" 5min\nsleep 50ms");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let options =
        format!("record --include web-server --forward {port}:80 --taint network --console serial --script script");
    let mut guest = folder.command(SYSEMU).args(options.split(' ')).stdout(Stdio::piped()).spawn().unwrap();
    let mut console = BufReader::new(guest.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(console.any(|line| line.contains("listening")));
    assert_eq!(folder.shell(&format!("curl -sS --noproxy '*' -d {FORM} http://127.0.0.1:{port}/login")), FORM);
    assert!(console.any(|line| line.contains("served")) && guest.wait().unwrap().success());

    let copy = |owner| json!({"form": "verbatim", "length": FORM.len(), "owner": owner});
    let owners =
        [json!({"process": "web-server", "symbol": "request"}), json!({"kind": "device", "symbol": "network"})];
    let in_server = folder.finds("", &owners.map(copy));
    let chain = folder.run(&format!("query --why {:#x}", in_server["address"].as_u64().unwrap())).exits(0);
    chain.prints("entered as network").prints("socket buffer, received").prints("tcp_recvmsg");

    folder.run("query --packets --pcap traffic.pcap").exits(0);
    let decoded = folder.shell("tshark -r traffic.pcap -Y http.request -T fields -e urlencoded-form.value");
    assert_eq!(decoded, "Tr0ub4dor-and-3\n");
    let _port_in_use = TcpListener::bind(("127.0.0.1", port));
    folder.run("replay --verify").exits(0);
}

#[test]
fn an_audit_delivers_its_secret_to_a_server() {
    let server = "use IO::Socket; $c = IO::Socket::INET->new(LocalAddr => '127.0.0.1:7000', Listen => 1)->accept;
        $p = <$c>; print $c $p";
    let audit = Folder::new().audit(Path::new("/usr/bin/perl"), &["--via", "network"], &["-e", server]);
    audit.leak(json!({"form": "verbatim", "owner": {"process": "perl", "region": "heap"}}));
    assert!(audit.findings().any(|finding| finding["owner"]["symbol"] == "network"), "{audit}");
}

#[test]
fn a_broadcast_that_nobody_answers_is_a_finding() {
    let folder = Folder::new();
    folder.compile("broadcast.c", false);
    let script = "taint off\nwait \"# \"\nsend \"./broadcast\\n\"\nwait \"ready\"\ntaint on\nsend \"Tr0ub4dor-and-3\\n\"\nwait \"sent\"";
    folder.write("script", script);
    folder.run("record --include broadcast --taint serial --console serial --script script").exits(0);
    folder.finds("", &[json!({"form": "verbatim", "owner": {"kind": "device", "symbol": "network"}})]);
}
