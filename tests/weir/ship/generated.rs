//! The record's schema, the reference, man pages and completions.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Ran, Run, Sandbox, isolated, source};
use crate::task::project::{Project, read};

fn validate(sandbox: &Sandbox, records: &[Value]) -> Ran {
    sandbox.write("schema.json", sandbox.weir(&["schema", "record"]).run().ok().stdout);
    let mut validator = sandbox.command("/usr/bin/python3");
    validator.args(["-m", "jsonschema", "schema.json"]);
    for (index, record) in records.iter().enumerate() {
        validator.arg("-i").arg(sandbox.write(format!("{index}.json"), record.to_string()));
    }
    validator.run()
}

#[test]
fn real_records_fit_the_schema_and_spoiled_ones_do_not() {
    isolated(|| {
        let project = Project::new();
        project
            .config("[worker.idle]\ncmd = ['true']\n[ladder.default]\nsteps = ['idle', 'shell']");
        let edit = "mv a.txt c.txt; printf '\\0' > binary; touch left.log";
        let mut records = vec![
            project.edit(edit, &["--check-cmd", "true"], 0),
            project.edit(edit, &["--check-cmd", "false", "--baseline", "--repair", "1"], 10),
            project.edit(edit, &["--protect", "a.txt"], 6),
            project.edit("sleep 60", &["--timeout", "0.1"], 124),
            project.task(&["run", "--json", "--prompt", edit]).run().ok().json(),
            project.edit("touch started; sleep 600", &["--detach", "--id", "live"], 0),
        ];
        project.until_started("live");
        records.push(project.show("live"));
        records.push(project.task(&["cancel", "live", "--json"]).run().ok().json());
        validate(&project, &records).ok();

        let mut spoiled = [records[0].clone(), records[0].clone()];
        spoiled[0]["status"] = json!("fine");
        spoiled[1].as_object_mut().unwrap().remove("diff");
        validate(&project, &spoiled).exits(1).says("'fine'").says("'diff' is a required property");
    });
}

#[test]
fn the_reference_in_the_docs_is_current_and_explains_every_argument() {
    let reference = Sandbox::new().weir(&["generate", "reference"]).run().ok().stdout;
    assert_eq!(reference.lines().find(|line| line.ends_with("|  |")), None);
    assert!(
        read(source("docs/cli.md")) == reference,
        "run: cargo run -q generate reference > docs/cli.md"
    );
}

#[test]
fn man_reads_every_page_without_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.weir(&["generate", "man", "man1"]).run().ok();
    for page in fs::read_dir(sandbox.root.join("man1")).unwrap() {
        let read =
            sandbox.command("man").arg("--warnings").arg("-l").arg(page.unwrap().path()).run();
        assert_eq!(read.ok().says("SYNOPSIS").stderr, "");
    }
    sandbox.command("man").args(["-l", "man1/weir-task-run.1"]).run().ok().says("--check-cmd");
}

#[test]
fn each_shell_accepts_its_completions() {
    let sandbox = Sandbox::new();
    let bash = ". ./bash; COMP_WORDS=(weir task run --check-) COMP_CWORD=3; \
                _weir weir --check- run; echo $COMPREPLY";
    let fish = "source fish; complete --do-complete 'weir task run --check-'";
    // zsh completes only at a prompt, so its script is parsed and printed back.
    let zsh = "autoload compinit; compinit -D -u; . ./zsh; functions _weir";
    for (shell, script) in [("bash", bash), ("fish", fish), ("zsh", zsh)] {
        sandbox.write(shell, sandbox.weir(&["generate", "completions", shell]).run().ok().stdout);
        sandbox.command(shell).args(["-c", script]).run().ok().says("--check-cmd");
    }
}
