//! From a worker's definition to a command and the jail that it runs in.

use std::fs::File;
use std::io::Write;
use std::path::{self, Path};
use std::time::Duration;

use bytesize::ByteSize;
use tempfile::{NamedTempFile, TempPath};

use super::values::Values;
use super::{Call, Source, Worker, outside_command, settings};
use crate::common::config::jail::Login;
use crate::common::config::{Access, Config};
use crate::common::error::{Context, Error, Result};
use crate::common::jail::{self, Mount, Prepared, Spec};
use crate::common::lease::Slot;
use crate::common::process::{Job, deadline_grace};
use crate::common::text;

pub const PROMPT_LIMIT: ByteSize = ByteSize::mib(8);

pub struct Launch<'a> {
    pub job: Job<'a>,
    pub jail: Prepared,
    /// The model server, as the host reaches it.
    pub endpoint: Option<String>,
    pub prompt_copy: Option<TempPath>,
}

impl Worker {
    pub(super) fn launch<'a>(&self, config: &Config, call: &Call<'a>) -> Result<Launch<'a>> {
        let model = call.model.or(self.default_model());
        if let Some(model) = model.filter(|model| model.is_empty() || model.starts_with('-')) {
            return Err(Error::usage(format!("`{model}` is not a model's name")));
        }
        let mut values = Values::resolve(&self.definition, call.slot, model)?;
        values.set("timeout", Some(whole_seconds(call.timeout)));
        match &self.source {
            Source::Outside(wrapper) => self.launch_wrapper(wrapper, config, call, values),
            _ => self.launch_agent(call, values),
        }
    }

    fn launch_agent<'a>(&self, call: &Call<'a>, mut values: Values) -> Result<Launch<'a>> {
        self.preflight()?;
        self.definition.values.keys().try_for_each(|key| self.require(&values, key))?;
        // A copy, since the agent could reopen its stdin for writing.
        let mut prompt = NamedTempFile::new_in(call.scratch).at(call.scratch)?;
        let text = text::read_file(call.prompt_file, PROMPT_LIMIT)?;
        prompt.write_all(text.as_bytes()).at(call.scratch)?;
        let prompt = prompt.into_temp_path();
        let mut spec = self.furnish(call.jail.clone(), call.slot, &mut values)?;
        let cmd = self.definition.cmd.as_deref().unwrap_or_default();
        let takes_file = cmd.iter().any(|argument| argument.contains("{prompt_file}"));
        if takes_file {
            let inside = "/run/weir/prompt";
            values.set("prompt_file", Some(inside.to_owned()));
            spec.mounts.push(Mount::ReadOnly { from: prompt.to_path_buf(), to: inside.into() });
        }
        let jail = spec.prepare(call.scratch)?;
        let mut job = Job::new(jail.command(values.fill_arguments(cmd)));
        job.stdin = (!takes_file).then(|| File::open(&prompt)).transpose().at(&prompt)?;
        job.timeout = Some(call.timeout);
        Ok(Launch { job, jail, endpoint: spec.network.endpoint, prompt_copy: Some(prompt) })
    }

    fn launch_wrapper<'a>(
        &self,
        wrapper: &Path,
        config: &Config,
        call: &Call<'a>,
        mut values: Values,
    ) -> Result<Launch<'a>> {
        let mut spec = self.furnish(call.jail.clone(), call.slot, &mut values)?;
        spec.needs_own_path = true;
        let prompt = call.prompt_file.canonicalize().at(call.prompt_file)?;
        spec.mounts.push(Mount::ReadOnly { from: prompt.clone(), to: prompt.clone() });
        let jail = spec.prepare(call.scratch)?;
        // A spec vouches for its folder, and only a task's own worktree needs no proof.
        let is_vetted =
            spec.mount_at.is_some() || jail::admit(&spec.workdir, &config.paths.wt_roots).is_ok();
        let mut command = outside_command(wrapper, config, is_vetted.then_some(&jail))?;
        command
            .args(self.wrapper_options(call, &values))
            .args(["-t", &whole_seconds(call.timeout)])
            .args([path::absolute(&spec.workdir)?, prompt]);
        let mut job = Job::new(command);
        job.timeout = Some(call.timeout + deadline_grace());
        Ok(Launch { job, jail, endpoint: None, prompt_copy: None })
    }

    fn wrapper_options(&self, call: &Call, values: &Values) -> Vec<String> {
        let options = |own: &Option<Vec<String>>, usual: [&str; 2]| {
            values.fill_arguments(own.as_deref().unwrap_or(&usual.map(String::from)))
        };
        let mut all = vec![];
        if values.get("replica").is_some() {
            all.extend(options(&self.definition.replica_args, ["-b", "{replica}"]));
        }
        // Not a model that was only looked up: the wrapper has its own default.
        if call.model.or(self.default_model()).is_some() {
            all.extend(options(&self.definition.model_args, ["-m", "{model}"]));
        }
        all
    }

    /// `view` with all that a run of this worker would add to it.
    pub fn jail_for(&self, view: Spec, slot: Option<&Slot>) -> Result<Spec> {
        let mut values = Values::resolve(&self.definition, slot, self.default_model())?;
        self.furnish(view, slot, &mut values)
    }

    /// Adds this worker's network, devices, variables, login and settings to the task's view.
    /// Leaves `values` with the endpoint as the jail reaches it.
    fn furnish(&self, mut spec: Spec, slot: Option<&Slot>, values: &mut Values) -> Result<Spec> {
        spec.gpus.extend(slot.and_then(|slot| slot.gpu.clone()));
        spec.network.endpoint = values.get("endpoint").map(str::to_owned);
        spec.network.reach = self.definition.access.network.unwrap_or(spec.network.reach);
        spec.network.notes_refusals = !self.is_shell();
        values.set("endpoint", spec.network.endpoint_inside());
        for key in ["replica", "model", "endpoint"] {
            let variable = format!("WEIR_{}", key.to_uppercase());
            spec.env.extend(values.get(key).map(|value| (variable, value.to_owned())));
        }
        let provider = values.get("provider").and_then(|it| self.definition.providers.get(it));
        let is_local = slot.is_some_and(|slot| slot.endpoint.is_some());
        for access in [&self.preset_access].into_iter().chain(provider.map(|it| &it.access)) {
            let allow_hosts = if is_local { vec![] } else { access.allow_hosts.clone() };
            spec.grant(&Access { allow_hosts, ..fill_access(access, values) });
        }
        spec.grant(&fill_access(&self.definition.access, values));
        let logins = self.definition.logins.iter().flatten();
        spec.logins.extend(logins.flat_map(|login| fill_login(login, values)));
        for file in self.definition.settings.iter().flatten() {
            spec.files.extend(settings::render(file, values)?.map(|text| (file.at.clone(), text)));
        }
        Ok(spec)
    }
}

fn fill_access(access: &Access, values: &Values) -> Access {
    let env = access.env.iter().flat_map(|(name, it)| Some((name.clone(), values.fill(it)?)));
    Access { env: env.collect(), pass_env: values.fill_each(&access.pass_env), ..access.clone() }
}

/// Gives no login at all where it cannot tell which part to give.
fn fill_login(login: &Login, values: &Values) -> Option<Login> {
    Some(Login {
        file: values.fill_path(&login.file)?,
        at: login.at.clone(),
        keep: login.keep.iter().map(|pointer| values.fill(pointer)).collect::<Option<_>>()?,
        tokens: values.fill_each(&login.tokens),
    })
}

fn whole_seconds(span: Duration) -> String {
    span.as_secs_f64().ceil().to_string()
}
