//! `--explain`: what a command would see and reach.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::Path;

use bytesize::ByteSize;
use serde::Serialize;

use super::environment;
use super::login::Logins;
use super::view::{Entry, View};
use crate::common::config::jail::Reach;
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::jail::{Limits, Network, Spec, WEIR_INSIDE};
use crate::common::text::printable;

#[derive(Serialize)]
struct Explanation {
    cwd: String,
    uid: u32,
    paths: Vec<Sight>,
    /// Names alone: a value may be a secret.
    variables: Vec<String>,
    network: Network,
    limits: Limits,
}

#[derive(Serialize)]
struct Sight {
    path: String,
    access: &'static str,
    /// The host's path where it is another, or a link's target.
    source: Option<String>,
}

pub fn print(spec: &Spec, command: &[OsString], globals: &Globals) -> Result<Exit> {
    let mut view = View::new(spec, command.first().map(OsString::as_os_str))?;
    Logins::place(spec, &mut view)?;
    view.entries.insert(WEIR_INSIDE.into(), Entry::ReadOnly(std::env::current_exe()?));
    let explanation = Explanation {
        cwd: environment::start_folder(spec, &view)?.display().to_string(),
        uid: view.user.uid,
        paths: view.entries.iter().map(|(at, entry)| Sight::of(at, entry)).collect(),
        variables: environment::build(spec, &view)?.into_keys().collect(),
        network: spec.network.clone(),
        limits: spec.limits,
    };
    globals.print(&explanation, printable(&explanation.to_string()))?;
    Ok(Exit::Success)
}

impl Sight {
    fn of(at: &Path, entry: &Entry) -> Self {
        let (access, source) = match entry {
            Entry::ReadOnly(from) => ("read-only", Some(from)),
            Entry::Writable(from) => ("writable", Some(from)),
            Entry::CopyOnWrite { from, .. } => ("copy-on-write", Some(from)),
            Entry::Link(target) => ("link", Some(target)),
            Entry::Shown | Entry::Copy => ("read-only", None),
            Entry::Cache { .. } => ("copy-on-write", None),
            Entry::Text(_) => ("generated", None),
            Entry::Temporary => ("temporary", None),
            Entry::Sealed | Entry::Masked => ("empty", None),
            Entry::Device => ("device", None),
            Entry::Devices | Entry::Processes => ("private", None),
        };
        let source = source.filter(|source| *source != at).map(|it| it.display().to_string());
        Self { path: at.display().to_string(), access, source }
    }
}

impl Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "starts in  {}, as uid {}", self.cwd, self.uid)?;
        writeln!(f, "network    {}", destinations(&self.network))?;
        let Limits { processes, memory, temp } = self.limits;
        let (memory, temp) = (ByteSize(memory), ByteSize(temp));
        writeln!(
            f,
            "limits     {processes} processes, {memory} of memory, {temp} a temporary folder"
        )?;
        writeln!(f, "variables  {}", self.variables.join(" "))?;
        writeln!(f, "paths      these and no others")?;
        for Sight { path, access, source } in &self.paths {
            let source = source.as_ref().map(|source| format!(" -> {source}")).unwrap_or_default();
            writeln!(f, "  {access:<14} {path}{source}")?;
        }
        Ok(())
    }
}

fn destinations(network: &Network) -> String {
    let mut places = match network.reach {
        Reach::Host => return "the host's own".into(),
        Reach::Public => vec!["any public address".to_owned()],
        Reach::None if !network.has_hosts() && network.endpoint.is_none() => return "none".into(),
        Reach::None => vec![],
    };
    places.extend(network.endpoint.clone());
    places.extend(network.allow_hosts.iter().cloned().map(String::from));
    format!("through the relay: {}", places.join(", "))
}
