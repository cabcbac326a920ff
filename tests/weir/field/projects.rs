//! Projects from the registries, with their own tests as the check.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::sandbox::{Run, isolated, tool};
use crate::task::project::{Project, changed, text};

/// The user's checkout of a real project.
struct Field {
    project: Project,
    /// Folders that lead the user's `PATH`.
    programs: Vec<PathBuf>,
}

impl Field {
    fn of(language: &str, ignored: &str) -> Self {
        let project = Project::with(&[(".gitignore", ignored)]);
        let source = tool(&format!("field/{language}/project"));
        project.git(&format!("cp -R '{}'/. .", source.display()));
        Self { project, programs: vec![] }
    }

    fn commit(&self) {
        self.project.git("git add -A; git commit -qm sources");
    }

    fn with_programs(&self, mut command: Command, more: &[PathBuf]) -> Command {
        let usual = ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
        let path = env::join_paths(more.iter().chain(&self.programs).chain(&usual)).unwrap();
        command.env("PATH", path).current_dir(&self.project.repo);
        command
    }

    /// What the user types in the checkout.
    fn by_hand(&self, line: &str) {
        self.with_programs(self.project.command("sh"), &[]).args(["-ec", line]).run().ok();
    }

    /// The record of an edit on each bubblewrap.
    #[track_caller]
    fn tasks(&self, edit: &str, check: &str, code: i32) -> [Value; 2] {
        [vec![], vec![tool("bwrap-old/usr/bin")]].map(|bubblewrap| {
            let task = self.project.shell(edit, &["--check-cmd", check]);
            self.with_programs(task, &bubblewrap).run().exits(code).json()
        })
    }

    /// A good edit of `file` passes, a bad one fails for the right reason, and the checkout is as it was.
    fn assert_verdicts(&self, file: &str, [good, bad]: [&str; 2], check: &str, failure: &str) {
        let state = "find . -path ./.git -prune -o -type f -printf '%p %C@\\n' | sort | cksum";
        let before = self.project.git(state);
        for record in self.tasks(&format!("sed -i '{good}' {file}"), check, 0) {
            assert_eq!(changed(&record), [file]);
        }
        // Backdated, as `cp -p` or `tar` would leave it.
        let edit = format!("sed -i '{bad}' {file}; touch -d 2001-01-01 {file}");
        for record in self.tasks(&edit, check, 10) {
            assert!(tail(&record).contains(failure), "{}", tail(&record));
        }
        assert_eq!(self.project.git(state), before);
    }
}

fn tail(record: &Value) -> &str {
    text(&record["checks"][0]["tail"])
}

const RUST_FILE: &str = "src/ascii.rs";
const RUST_EDITS: [&str; 2] = [
    "s/self.as_ref().eq_ignore_ascii_case(other.as_ref())/other.as_ref().eq_ignore_ascii_case(self.as_ref())/",
    "s/self.as_ref().eq_ignore_ascii_case(other.as_ref())/self.as_ref() == other.as_ref()/",
];
const CARGO_TEST: &str = "RUSTFLAGS=--cap-lints=allow cargo test --offline --lib";
const RUST_FAILURE: &str = "test_case_insensitive ... FAILED";

/// unicase, whose one dependency comes from a registry on this test's own loopback.
fn rust() -> Field {
    let mut field = Field::of("rust", "target\n");
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).run().ok().stdout;
    field.programs.push(Path::new(sysroot.trim_end()).join("bin"));
    let url = serve_registry(&field.project);
    let mirror =
        format!("source.crates-io.replace-with = 'own'\nregistries.own.index = 'sparse+{url}/'");
    field.project.write("home/.cargo/config.toml", mirror);
    field.by_hand("cargo fetch");
    field.commit();
    field
}

fn serve_registry(project: &Project) -> String {
    let archive = tool("field/rust/version_check-0.9.5.crate");
    let checksum = project.git(&format!("sha256sum '{}' | cut -c-64", archive.display()));
    let entry = json!({ "name": "version_check", "vers": "0.9.5", "deps": [], "features": {}, "cksum": checksum });
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    let settings = json!({ "dl": url });
    thread::spawn(move || {
        for request in server.incoming_requests() {
            let body = match request.url() {
                "/config.json" => settings.to_string().into(),
                "/ve/rs/version_check" => entry.to_string().into(),
                _ => fs::read(&archive).unwrap(),
            };
            request.respond(tiny_http::Response::from_data(body)).unwrap();
        }
    });
    url
}

#[test]
fn a_rust_project_needs_no_config() {
    isolated(|| {
        let field = rust();
        field.assert_verdicts(RUST_FILE, RUST_EDITS, CARGO_TEST, RUST_FAILURE);
    });
}

#[test]
fn a_shared_cargo_target_of_other_sources_passes_no_broken_base() {
    isolated(|| {
        let field = rust();
        field.project.config(&format!("[repo.{:?}]\nshare = ['target']", field.project.repo));
        field.by_hand(&format!(
            "sed -i '{}' {RUST_FILE}; git commit -qam broken; git checkout HEAD~ {RUST_FILE}; {CARGO_TEST}",
            RUST_EDITS[1]
        ));
        // A worker that makes the sources older than that build, and changes none.
        let edit = "echo x > note; find . -name '*.rs' -not -path './target/*' | xargs touch -d 2001-01-01";
        for record in field.tasks(edit, CARGO_TEST, 10) {
            assert!(tail(&record).contains(RUST_FAILURE), "{}", tail(&record));
            assert!(!tail(&record).contains("Compiling version_check"), "{}", tail(&record));
        }
    });
}

#[test]
fn after_setup_an_offline_cargo_test_recompiles_no_dependency() {
    isolated(|| {
        let field = rust();
        field.project.config(&format!(
            "[repo.{:?}.setup]\ncmd = ['cargo', 'test', '--lib', '--no-run']\nnetwork = 'host'\nenv.RUSTFLAGS = '--cap-lints=allow'",
            field.project.repo
        ));
        field.by_hand("rm -r ~/.cargo/registry");
        for (edit, code) in RUST_EDITS.into_iter().zip([0, 10]) {
            for record in field.tasks(&format!("sed -i '{edit}' {RUST_FILE}"), CARGO_TEST, code) {
                let compiled = tail(&record).lines().filter(|line| line.contains("Compiling"));
                let names: Vec<_> = compiled.map(|line| line.split_whitespace().nth(1)).collect();
                assert_eq!(names, [Some("unicase")], "{}", tail(&record));
            }
        }
        let setups = field.project.sh(&field.project.state_dir(), "ls tasks/*/*-setup.log | wc -l");
        assert_eq!(setups, "1");
    });
}

#[test]
fn a_python_project_with_an_editable_install_needs_no_config() {
    let field = Field::of("python", ".venv\n__pycache__\n");
    field.commit();
    field.by_hand(&format!(
        "/usr/bin/python3 -m venv --without-pip .venv
         PYTHONPATH=$(echo '{0}'/pip/lib/*/site-packages) .venv/bin/python -m pip install -q \
             --no-compile --no-index --find-links '{0}/wheels' pytest freezegun -e .",
        tool("field/python").display()
    ));
    field.assert_verdicts(
        "src/itsdangerous/encoding.py",
        [r#"s/rstrip(b"=")/replace(b"=", b"")/"#, r#"s/rstrip(b"=")/upper()/"#],
        ".venv/bin/pytest -q tests/test_itsdangerous/test_encoding.py",
        "test_base64",
    );
}

/// zod, with the packages of `tools` installed in the checkout.
fn node(tools: &str) -> Field {
    let field = Field::of("node", "node_modules\n");
    field.by_hand(&format!("cp -a '{}' .", tool(tools).join("node_modules").display()));
    field
}

#[test]
fn a_node_project_with_vitest_needs_no_config() {
    let field = node("field/vitest");
    // Its package leaves out the config that points its tests at its sources.
    field.project.write(
        field.project.repo.join("vitest.config.mjs"),
        "export default { resolve: { alias: { 'zod/v3': '/src/v3/index.ts' } } };",
    );
    field.commit();
    field.assert_verdicts(
        "src/v3/types.ts",
        ["s/valDecCount/valueDecimals/g", "s/(valInt % stepInt)/(valInt + stepInt)/"],
        "node_modules/.bin/vitest run --reporter=tap-flat src/v3/tests/number.test.ts",
        "not ok",
    );
}

#[test]
fn the_users_tsc_build_info_passes_no_broken_base() {
    const FILE: &str = "src/v3/helpers/typeAliases.ts";
    const BUILD: &str = "node_modules/.bin/tsc -b";
    let field = node("field/typescript");
    // Where Vite's templates keep it.
    let options = json!({
        "tsBuildInfoFile": "node_modules/.tmp/app.tsbuildinfo",
        "noEmit": true, "lib": ["es5"], "types": [], "skipLibCheck": true,
    });
    let config = json!({ "compilerOptions": options, "files": [FILE] });
    field.project.write(field.project.repo.join("tsconfig.json"), config.to_string());
    field.commit();
    field.by_hand(&format!(
        "echo 'export const n: number = \"\";' >> {FILE}; git commit -qam broken; git checkout HEAD~ {FILE}; {BUILD}"
    ));
    for record in
        field.tasks(&format!("echo x > note; touch -d 2001-01-01 {FILE} tsconfig.json"), BUILD, 10)
    {
        assert!(tail(&record).contains("TS2322"), "{}", tail(&record));
    }
}
