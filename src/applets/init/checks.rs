//! A repository's usual checks, guessed from its files. Nothing of it is run.

use std::path::Path;

use bytesize::ByteSize;

use crate::common::text;

/// A file, a text that it must hold, and the check that follows from it.
const SIGNS: &[(&str, &str, &str, &[&str])] = &[
    ("Cargo.toml", "", "cargo-test", &["cargo", "test", "--offline"]),
    ("go.mod", "", "go-test", &["go", "test", "./..."]),
    ("deno.json", "\"test\"", "deno-test", &["deno", "task", "test"]),
    ("pytest.ini", "", "pytest", &["python3", "-m", "pytest", "-q"]),
    ("conftest.py", "", "pytest", &["python3", "-m", "pytest", "-q"]),
    ("pyproject.toml", "pytest", "pytest", &["python3", "-m", "pytest", "-q"]),
    ("setup.cfg", "pytest", "pytest", &["python3", "-m", "pytest", "-q"]),
    ("tox.ini", "pytest", "pytest", &["python3", "-m", "pytest", "-q"]),
    ("Makefile", "\ntest:", "make-test", &["make", "test"]),
];
const NPM_SCRIPTS: &[&str] = &["lint", "typecheck", "test"];

type Found = (String, Vec<&'static str>);

/// `[check.*]` for the repository around `dir`, and the `[repo]` that makes them its default.
pub fn sections(dir: &Path) -> String {
    let root = dir.ancestors().find(|dir| dir.join(".git").exists());
    let found = root.map(find).unwrap_or_default();
    let Some(root) = root.and_then(Path::to_str).filter(|_| !found.is_empty()) else {
        return "\n# A patch must pass its checks, which run in the jail.\n\
                # [check.test]\n# cmd = [\"make\", \"test\"]\n"
            .to_owned();
    };
    let section = |(name, cmd): &Found| format!("\n[check.{name}]\ncmd = {cmd:?}\n");
    let names: Vec<_> = found.iter().map(|(name, _)| name).collect();
    format!(
        "{}\n# The checks of a task in this repository that names none.\n[repo.{}]\nchecks = {names:?}\n",
        found.iter().map(section).collect::<String>(),
        super::quoted(root),
    )
}

fn find(root: &Path) -> Vec<Found> {
    let read = |file| text::read_file(&root.join(file), ByteSize::mib(1)).ok();
    let holds =
        |file, sign| read(file).is_some_and(|content| format!("\n{content}").contains(sign));
    let signed = SIGNS.iter().filter(|(file, sign, ..)| holds(*file, *sign));
    let mut found: Vec<Found> =
        signed.map(|(.., name, cmd)| ((*name).into(), cmd.to_vec())).collect();
    found.dedup();
    // A check does not activate the project's virtualenv.
    if root.join(".venv/bin/python").exists() {
        let programs = found.iter_mut().map(|(_, cmd)| &mut cmd[0]);
        programs.filter(|it| **it == "python3").for_each(|it| *it = ".venv/bin/python");
    }
    let package = read("package.json").and_then(|text| serde_json::from_str(&text).ok());
    let package: serde_json::Value = package.unwrap_or_default();
    for script in NPM_SCRIPTS {
        // What `npm init` writes for `test` only fails.
        if package["scripts"][script].as_str().is_some_and(|it| !it.contains("no test specified")) {
            found.push((format!("npm-{script}"), vec!["npm", "run", script]));
        }
    }
    found
}
