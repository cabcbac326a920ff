//! The filters agree with coreutils and grep, stream, and fail loudly.

use bstr::BString;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::client::{Answer, Client};
use super::seeded;
use crate::sandbox::{Sandbox, isolated};

const TWINS: &[(&str, &str)] = &[
    ("grep=a", "grep -aE a"),
    ("grep=^$", "grep -aE '^$'"),
    ("grep=", "grep -a ''"),
    ("grep=a.*b$", "grep -aE 'a.*b$'"),
    ("grep=[^a]\\s", "grep -aE '[^a]\\s'"),
    ("grep=(?i)^(ab|-)[0-9]*", "grep -aiE '^(ab|-)[0-9]*'"),
    ("grep=\\Ab", "grep -a ^b"),
    ("grep_v=1|b", "grep -avE '1|b'"),
    ("grep_v=^ *$", "grep -av '^ *$'"),
    ("head=0", "head -n 0"),
    ("head=3", "head -n 3"),
    ("tail=0", "tail -n 0"),
    ("tail=1", "tail -n 1"),
    ("tail=7", "tail -n 7"),
    ("sort", "sort"),
    ("sort=reverse", "sort -r"),
    ("sort=-n", "sort -sn"),
    ("sort=numeric,reverse", "sort -snr"),
    ("uniq", "uniq"),
    ("uniq=count", "uniq -c"),
    ("wc", "wc -l"),
    ("wc=-c", "wc -c"),
    ("wc=chars", "LC_ALL=C.UTF-8 wc -m"),
];
const ANY_TEXT: &[&[u8]] = &[
    b"\n",
    b"\n",
    b"\n",
    b"\n",
    b"\r\n",
    b"a",
    b"b",
    b"AB",
    b" ",
    b"\t",
    b"\0",
    b"\xff",
    b"\xe6\x97",
    "日".as_bytes(),
    b"-",
    b".",
    b"0",
    b"1",
    b"25",
    b"\na long shared start of a line",
    b"\n0.0000001",
    b"\n99999999999999999999",
];
const NUMBERS: &[&[u8]] = &[
    b"\n",
    b"\n-",
    b"\n ",
    b".",
    b"0",
    b"1",
    b"9",
    b"00000",
    b"123456789012345",
    b"x",
    b"+",
    b"e",
];
const SHARED_STARTS: &[&[u8]] =
    &[b"\n12345678", b"\n1234567812345678", b"\n1234567", b"\0", b"8", b"a"];
/// Versions of coreutils differ over words of unprintable bytes.
const WORDS: &[&[u8]] = &[b"\n", b" ", b"\t", b"\r", b"\x0b", b"\x0c", b"a", b"word"];

fn text_of(pieces: &'static [&'static [u8]]) -> impl Strategy<Value = BString> {
    proptest::collection::vec(select(pieces), 0..200).prop_map(|pieces| pieces.concat().into())
}

/// Small writes, so that lines and characters arrive in pieces.
fn assert_agreement(input: &[u8], block: usize, twins: &[(&str, &str)]) {
    let sandbox = Sandbox::new();
    sandbox.write("input", input);
    let mut weir =
        sandbox.weir(&["run", "--run-allow", "dd", "--max-lines", "0", "--max-bytes", "0"]);
    weir.args(twins.iter().flat_map(|(filter, _)| ["--filter", filter]));
    let ours = weir
        .args(["--", "dd", "if=input", "status=none", &format!("bs={block}")])
        .output()
        .unwrap();
    let pipeline =
        twins.iter().fold("cat input".to_owned(), |line, (_, twin)| format!("{line} | {twin}"));
    let theirs = sandbox.command("sh").args(["-c", &pipeline]).env("LC_ALL", "C").output().unwrap();
    assert_eq!(
        (BString::from(ours.stdout), ours.status.code()),
        (theirs.stdout.into(), Some(0)),
        "{pipeline}"
    );
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn pipelines_agree_with_coreutils_and_grep(input in text_of(ANY_TEXT), block in 1..40_usize, twins in proptest::collection::vec(select(TWINS), 1..3)) {
        assert_agreement(&input, block, &twins);
    }
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn numeric_sort_agrees_on_every_form_of_number(input in text_of(NUMBERS), twin in select(&[("sort=n", "sort -sn"), ("sort=n,r", "sort -snr")][..])) {
        assert_agreement(&input, 512, &[twin]);
    }

    #[test]
    fn sort_agrees_on_lines_that_start_alike(input in text_of(SHARED_STARTS)) {
        assert_agreement(&input, 512, &[("sort", "sort")]);
    }

    #[test]
    fn word_counts_agree(input in text_of(WORDS), block in 1..9_usize) {
        assert_agreement(&input, block, &[("wc=w", "wc -w")]);
    }
}

#[test]
fn sort_agrees_on_enough_lines_for_several_threads() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = (0..150_000).flat_map(|_| SHARED_STARTS[random.usize(..SHARED_STARTS.len())]);
    assert_agreement(&pieces.copied().collect::<Vec<_>>(), 65536, &[("sort", "sort")]);
}

#[test]
fn every_filter_agrees_on_input_of_many_blocks() {
    let mut random = fastrand::Rng::with_seed(7);
    let input: Vec<u8> =
        (0..40_000).flat_map(|_| ANY_TEXT[random.usize(..ANY_TEXT.len())]).copied().collect();
    for twin in TWINS {
        assert_agreement(&input, 4093, &[*twin]);
    }
}

fn filtered(client: &mut Client, command: &str, filters: &[(&str, &str)]) -> Answer {
    let filters: Vec<Value> =
        filters.iter().map(|(kind, expr)| json!({ "type": kind, "expr": expr })).collect();
    client.call("run", json!({ "command": command, "filters": filters }))
}

#[test]
fn invalid_utf8_and_a_five_megabyte_line_leave_later_lines_intact() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "input",
        [b"\xff\xfe\n".as_slice(), &vec![b'x'; 5 << 20], "\nneedle É\n".as_bytes()].concat(),
    );
    let mut client = Client::allowing(&sandbox, "cat", &[]);
    for filter in [("grep", "needle"), ("grep", "(?i)[é]$"), ("grep", r"\p{Lu}"), ("tail", "1")] {
        assert_eq!(filtered(&mut client, "cat input", &[filter]).ok(), "needle É\n");
    }
}

#[test]
fn head_stops_its_producer_through_any_streaming_filter() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = Client::allowing(&sandbox, "yes,sh", &["--timeout", "0"]);
        for (command, filters, expected) in [
            ("sh -c 'seq 2; sleep 600'", &[("uniq", ""), ("head", "1")][..], "1\n"),
            ("yes", &[("uniq", ""), ("head", "1")], "y\n"),
            ("yes 1", &[("grep", "1"), ("jq", ".+1"), ("head", "2"), ("wc", "")], "2\n"),
            ("yes 1", &[("head", "1"), ("jq", "range(1e15)"), ("head", "2")], "0\n1\n"),
        ] {
            let text = filtered(&mut client, command, filters).ok();
            let (output, footer) = text.split_once("\n---\n").unwrap();
            assert_eq!(output, expected);
            assert!(footer.contains("exit code is unknown"), "{footer}");
        }
    });
}

#[test]
fn streaming_filters_pass_more_than_the_budget_and_buffering_ones_say_they_cannot() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "seq", &["--max-stream-bytes", "10000"]);
    let streaming = [("grep_v", "x"), ("uniq", ""), ("jq", "."), ("tail", "2")];
    assert_eq!(filtered(&mut client, "seq 50000", &streaming).ok(), "49999\n50000\n");
    for (command, filter) in [
        ("seq 50000", ("sort", "")),
        ("seq 50000", ("tail", "40000")),
        ("seq -s, 50000", ("grep", "x")),
    ] {
        let text = filtered(&mut client, command, &[filter, ("head", "1")])
            .fails_with("--max-stream-bytes");
        assert!(text.starts_with(&format!("filter {} cannot finish", filter.0)), "{text}");
    }
}

#[test]
fn a_bad_filter_is_an_error_and_the_command_does_not_run() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "touch", &[]);
    for filter in [
        ("awk", ""),
        ("grep", "("),
        ("head", "-1"),
        ("tail", "+2"),
        ("sort", "random"),
        ("uniq", "d"),
        ("wc", "pages"),
        ("jq", ".["),
        ("jq", "no_such_function"),
    ] {
        filtered(&mut client, "touch ran", &[filter]).fails_with(&format!("filter {}", filter.0));
    }
    assert!(!sandbox.root.join("ran").exists());
}

#[test]
fn jq_failures_are_errors_and_jq_is_bounded() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = Client::allowing(&sandbox, "echo,seq", &["--max-stream-bytes", "1MiB"]);
        filtered(&mut client, "seq 100000", &[("jq", ".[")]).fails_with("syntax error");
        filtered(&mut client, "echo not json", &[("jq", ".")]).fails_with("parse error");
        filtered(&mut client, "echo 1 {}", &[("jq", ".a")]).fails_with("Cannot index number");
        filtered(&mut client, "echo 1", &[("jq", "\"x\" * 500000000 | length")])
            .fails_with("filter jq failed");
        assert_eq!(filtered(&mut client, "echo 1", &[("jq", "-.")]).ok(), "-1\n");
        assert_eq!(filtered(&mut client, "echo 1", &[("jq", "$ENV.HOME")]).ok(), "null\n");
        let endless = json!({ "command": "echo 1", "timeout": 0.2, "filters": [{ "type": "jq", "expr": "until(false; .)" }] });
        assert!(client.call("run", endless).ok().contains("timed out"));
    });
}
