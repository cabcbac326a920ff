//! What a jail reaches, in a network of the test's own: see `world.py` for its hosts.

use std::fs;

use serde_json::{Value, json};

use super::Jail;
use crate::sandbox::{Run, source};

/// Shell functions that each print one line: the server's answer, or `no`.
const GET: &str = r#"get() { curl -fs "$@" || echo no; }
    tunnel() { get --proxytunnel --proxy "$HTTPS_PROXY" "$@"; }
    direct() { get --noproxy '*' "$@"; }
    abstract() { python3 -Sc 'import socket as s; print(s.socket(s.AF_UNIX).connect_ex("\0service") == 0)'; }"#;

fn with_network(network: Value) -> Jail {
    let mut jail = Jail::new();
    jail.follow(json!({"network": network}));
    jail
}

/// Asserts what each shell line prints, all in one jail.
#[track_caller]
fn expect(jail: &Jail, cases: &[(&str, &str)]) {
    let world = source("tests/weir/jail/world.py");
    let namespaces =
        ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"];
    let wrapper = [&namespaces[..], &["/usr/bin/python3", world.to_str().unwrap()]].concat();
    let script: String = cases.iter().map(|(line, _)| format!("\n{line}")).collect();
    let ran = jail.under(&wrapper, &["sh", "-c", &format!("{GET}{script}")]).run().ok();
    let seen: Vec<_> = cases.iter().map(|(line, _)| *line).zip(ran.stdout.lines()).collect();
    assert_eq!(seen, cases, "{}", ran.stderr);
}

#[test]
fn by_default_there_is_no_network_but_a_private_loopback() {
    let own_server = "python3 -Sc 'import socket as s; l = s.create_server((\"localhost\", 8080)); \
                      s.create_connection((s.gethostname(), 8080)); print(\"yes\")'";
    expect(
        &Jail::new(),
        &[
            ("get 127.0.0.1:8080", "no"),
            ("get 203.0.113.1", "no"),
            ("abstract", "False"),
            ("env | grep -ci proxy", "0"),
            (own_server, "yes"),
        ],
    );
}

#[test]
fn a_local_worker_reaches_its_endpoint_alone() {
    let jail = with_network(json!({"endpoint": "http://127.0.0.1:8080/v1"}));
    expect(
        &jail,
        &[
            ("direct 127.0.0.1:8080/v1", "127.0.0.1:8080 /v1 0"),
            (
                "head -c 5000000 /dev/zero | get --data-binary @- localhost:8080",
                "127.0.0.1:8080 / 5000000",
            ),
            (
                "for i in $(seq 300); do echo url=localhost:8080/$i; done | get -H 'Connection: close' -K- | wc -l",
                "300",
            ),
            ("get 127.0.0.1:8081", "no"),
            ("get --noproxy '' 127.0.0.1:8081", "no"),
            ("tunnel api.test:443", "no"),
            ("abstract", "False"),
        ],
    );
    assert_eq!(jail.reported("RefusedHost"), ["127.0.0.1:8081", "api.test"]);
}

#[test]
fn an_endpoint_on_another_machine_keeps_its_url() {
    for (endpoint, line, answer) in [
        ("http://gpu2:8080/v1", "direct gpu2:8080", "10.0.0.1:8080 / 0"),
        ("http://10.0.0.1:8080/v1", "get 10.0.0.1:8080", "10.0.0.1:8080 / 0"),
        ("http://10.0.0.1:8080/v1", "direct 127.0.0.1:8080", "10.0.0.1:8080 / 0"),
        ("https://api.test/v1", "tunnel api.test:443", "203.0.113.1:443 / 0"),
    ] {
        let jail = with_network(json!({"endpoint": endpoint}));
        expect(&jail, &[(line, answer), ("get 10.0.0.1:8081", "no")]);
    }
}

#[test]
fn an_agent_with_no_hosts_has_its_wishes_reported() {
    let jail = with_network(json!({"notes_refusals": true}));
    expect(&jail, &[("tunnel api.test:443", "no")]);
    assert_eq!(jail.reported("RefusedHost"), ["api.test"]);
}

#[test]
fn a_dead_endpoint_is_reported() {
    let jail = with_network(json!({"endpoint": "http://localhost:8099"}));
    expect(&jail, &[("get localhost:8099", "no")]);
    assert_eq!(jail.reported("UnreachableHost"), ["localhost:8099"]);
}

#[test]
fn allowed_hosts_are_reached_and_all_others_reported() {
    let hosts = [
        "api.test",
        "*.cdn.test",
        "dns.test",
        "mirror.test:8080",
        "rebound.test",
        "localhost:8081",
    ];
    let jail = with_network(json!({"allow_hosts": hosts}));
    expect(
        &jail,
        &[
            ("tunnel API.test:443/x", "203.0.113.1:443 /x 0"),
            ("get -d body 'a.cdn.test/x?y'", "203.0.113.1:80 /x?y 4"),
            ("tunnel dns.test:443", "203.0.113.9:443 / 0"),
            ("get mirror.test:8080", "10.0.0.1:8080 / 0"),
            ("direct localhost:8081", "127.0.0.1:8081 / 0"),
            ("direct 203.0.113.1", "no"),
            ("tunnel other.test:443", "no"),
            ("tunnel api.test:8080", "no"),
            ("tunnel rebound.test:443", "no"),
            ("curl -s other.test", "weir's jail refused other.test: see allow_hosts in its config"),
            ("get --request-target \"http://a$(printf '\\033')b/\" api.test", "no"),
        ],
    );
    assert_eq!(jail.reported("RefusedHost"), ["other.test", "api.test:8080", "rebound.test"]);
}

#[test]
fn the_public_internet_leaves_out_this_host_and_private_networks() {
    expect(
        &with_network(json!({"reach": "public"})),
        &[
            ("tunnel other.test:8080", "203.0.113.1:8080 / 0"),
            ("get dns.test", "203.0.113.9:80 / 0"),
            ("get 203.0.113.7", "203.0.113.7:80 / 0"),
            ("get mirror.test", "no"),
            ("get rebound.test", "no"),
            ("get 198.51.100.1", "no"),
            ("get --request-target http://127.1/ api.test", "no"),
            ("get --request-target 'http://[::ffff:127.0.0.1]/' api.test", "no"),
            ("abstract", "False"),
        ],
    );
}

#[test]
fn on_the_hosts_network_names_resolve_through_a_resolv_conf_that_links_into_run() {
    expect(
        &with_network(json!({"reach": "host"})),
        &[
            ("direct dns.test", "203.0.113.9:80 / 0"),
            ("direct mirror.test", "10.0.0.1:80 / 0"),
            ("direct 127.0.0.1:8080", "127.0.0.1:8080 / 0"),
            ("abstract", "True"),
        ],
    );
}

#[test]
fn the_users_proxy_carries_allowed_hosts_and_its_password_stays_outside() {
    let mut jail = with_network(json!({"allow_hosts": ["far.test", "api.test", "mirror.test"]}));
    jail.set("HTTPS_PROXY", "http://me:p%40ss@127.0.0.1:3128");
    jail.set("http_proxy", "127.0.0.1:3128");
    jail.set("NO_PROXY", "10.0.0.0/8, .mirror.test");
    let two_requests = r#"python3 -Sc 'import socket as s; c = s.create_connection(("localhost", 61080))
c.sendall(b"GET http://api.test/1 HTTP/1.1\r\n\r\nGET http://other.test/2 HTTP/1.1\r\n\r\n")
print(c.makefile().read().count("200 OK"))'"#;
    expect(
        &jail,
        &[
            ("tunnel far.test:443/x", "127.0.0.1:3128 /x 0"),
            ("tunnel other.test:443", "no"),
            ("tunnel mirror.test:443", "10.0.0.1:443 / 0"),
            (two_requests, "1"),
            ("env | grep 40ss || echo no", "no"),
        ],
    );
    let log = fs::read_to_string(jail.root.join("requests.log")).unwrap();
    assert_eq!(
        log,
        "CONNECT far.test:443 Basic bWU6cEBzcw==\nGET /x -\nGET / -\nGET http://api.test/1 -\n"
    );
}

#[test]
fn a_url_in_allow_hosts_is_refused_with_the_right_form() {
    let jail = Jail::new();
    for host in ["https://api.test", "*", "me@api.test", "api.test:http", ""] {
        jail.config(&format!("[check.c]\ncmd = ['true']\nallow_hosts = ['{host}']"));
        jail.run("true").exits(1).says("is not a host such as example.com");
    }
}
