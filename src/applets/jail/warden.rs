//! The process outside a jail: starts it, and tends it until the command has ended.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGWINCH};

use super::bubblewrap::{self, Bubblewrap, Features};
use super::channel::{self, Folder, Launch, Received, memory_file};
use super::login::Logins;
use super::mount_points::MountPoints;
use super::terminal::{Attached, Terminal};
use super::view::View;
use super::watchdog::{self, Watchdog};
use super::{environment, layers, relay, remedy};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::jail::{self, Reporter, Spec, refusal};
use crate::common::reactor::{Event, Reactor};
use crate::common::{output, process, sys};

const TICK: Duration = Duration::from_millis(100);

/// A jail whose command has started.
struct Jail {
    bubblewrap: Child,
    channel: UnixStream,
    answer: Received,
    _mount_points: MountPoints,
}

pub fn run(spec: &Spec, command: Vec<OsString>, reporter: &Reporter) -> Result<Exit> {
    sys::close_rest_on_exec()?;
    let mut view = View::new(spec, command.first().map(OsString::as_os_str))?;
    let mut logins = Logins::place(spec, &mut view)?;
    let terminal = Terminal::if_interactive()?;
    let temporary = watchdog::folders(&view);
    let overlays = if spec.is_last { layers::to_release_later(&view) } else { vec![] };
    let launch = Launch {
        command,
        environment: environment::build(spec, &view)?,
        cwd: environment::start_folder(spec, &view)?,
        has_terminal: terminal.is_some(),
        process_cap: watchdog::process_cap(spec.limits),
        grace: process::kill_grace(10),
        folders: [&temporary[..], &logins.folders(), &overlays].concat(),
        listeners: relay::addresses(&spec.network),
    };
    // bubblewrap inherits this mask. A TERM would end it, and with it the jail, with no grace.
    let reactor = Reactor::new(&[SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGWINCH])?;
    let stdio = terminal.as_ref().map_or(own_stdio(), Terminal::stdio);
    let mut jail = start(spec, &mut view, &launch, stdio, reporter)?;

    let mut opened = std::mem::take(&mut jail.answer.descriptors);
    relay::start(&spec.network, opened.split_off(launch.folders.len()), reporter)?;
    let overlays = opened.split_off(opened.len() - overlays.len());
    logins.attach(opened.split_off(temporary.len()).into_iter().map(Folder));
    let folders = temporary.into_iter().zip(opened.into_iter().map(Folder));
    let watchdog = Watchdog::new(spec.limits, folders, jail.answer.sender);
    let terminal = terminal.map(Terminal::attach).transpose()?;

    let mut warden = Warden { jail, logins, watchdog, terminal, limit_hit: None };
    let exit = warden.tend(reactor)?;
    let limit_hit = warden.finish(exit);
    if let Err(error) = layers::tidy(&view).and_then(|()| layers::release_later(overlays)) {
        output::note(error);
    }
    match limit_hit {
        Some(limit) if reporter.is_heard() => reporter.record(&jail::Event::LimitHit(limit)),
        Some(limit) => output::note(limit),
        None => {}
    }
    Ok(exit)
}

fn own_stdio() -> [BorrowedFd<'static>; 3] {
    [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()]
}

/// Tries with every feature, and does without those that turn out to be missing.
fn start(
    spec: &Spec,
    view: &mut View,
    launch: &Launch,
    stdio: [BorrowedFd; 3],
    reporter: &Reporter,
) -> Result<Jail> {
    let program = bubblewrap::find(view)?;
    let mut features = Features { overlay: true, size_and_mode: true };
    loop {
        layers::prepare(view, features.overlay)?;
        let mount_points = MountPoints::vet(view, reporter)?;
        let bubblewrap = Bubblewrap::new(&program, spec, view, features)?;
        let (bubblewrap, channel) = spawn(bubblewrap, launch, stdio)?;
        if let Some(answer) =
            channel::receive(&channel).ok().filter(|it| !it.descriptors.is_empty())
        {
            return Ok(Jail { bubblewrap, channel, answer, _mount_points: mount_points });
        }
        features = fall_back(features, bubblewrap, &program, view)?;
    }
}

fn spawn(
    mut bubblewrap: Bubblewrap,
    launch: &Launch,
    [stdin, stdout, stderr]: [BorrowedFd; 3],
) -> Result<(Child, UnixStream)> {
    let (channel, far_end) = UnixStream::pair()?;
    rustix::net::sockopt::set_socket_passcred(&channel, true)?;
    let message = memory_file(&serde_json::to_vec(launch)?)?;
    channel::send(&channel, &[message.as_fd(), stdin, stdout, stderr])?;
    // bubblewrap makes a terminal on its stdout /dev/console, which gives it a name inside.
    let console =
        if launch.has_terminal { stdout.try_clone_to_owned()?.into() } else { Stdio::null() };
    let command = bubblewrap.command.stdin(OwnedFd::from(far_end)).stdout(console);
    Ok((command.stderr(Stdio::piped()).spawn().context("cannot start bubblewrap")?, channel))
}

/// What to try after `failed`, or why there is nothing.
fn fall_back(tried: Features, failed: Child, program: &Path, view: &View) -> Result<Features> {
    let failed = failed.wait_with_output()?;
    if failed.status.code() != Some(1) {
        return Err(refusal(format!("bubblewrap ended as the jail started: {}", failed.status)));
    }
    let said = String::from_utf8_lossy(&failed.stderr).trim().to_owned();
    if tried.size_and_mode && (said.contains("--size") || said.contains("--perms")) {
        return Ok(Features { size_and_mode: false, ..tried });
    }
    // Checked before copying anything, unless the cause is plain.
    if !said.contains("--overlay")
        && let Some(error) = remedy::diagnose(program)
    {
        return Err(Error { cause: format!("{error} ({said})"), ..error });
    }
    if tried.overlay && layers::has_overlays(view) {
        tracing::debug!("copying instead of using overlays: {said}");
        return Ok(Features { overlay: false, ..tried });
    }
    Err(refusal(format!("cannot build the jail: {said}"))
        .hint("`weir jail --explain` lists its mounts"))
}

struct Warden {
    jail: Jail,
    logins: Logins,
    watchdog: Watchdog,
    terminal: Option<Attached>,
    limit_hit: Option<String>,
}

impl Warden {
    fn tend(&mut self, mut reactor: Reactor<()>) -> Result<Exit> {
        self.jail.channel.set_nonblocking(true)?;
        reactor.watch(&self.jail.channel, ())?;
        let mut next_tick = Instant::now() + TICK;
        loop {
            match reactor.next(Some(next_tick))? {
                Event::Ready(()) if has_ended(&self.jail.channel) => break,
                Event::Ready(()) => {}
                Event::Signal(info) => self.pass_on(Signal::try_from(info.ssi_signo as i32)?),
                Event::Deadline => {
                    self.tick();
                    next_tick = Instant::now() + TICK;
                }
            }
        }
        // bubblewrap waits for process 1, which goes only once its namespace is empty.
        let status = self.jail.bubblewrap.wait()?;
        Ok(Exit::Code(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1)))
    }

    fn pass_on(&mut self, signal: Signal) {
        if signal == SIGWINCH {
            return self.terminal.iter().for_each(Attached::follow_size);
        }
        // Fails only where the jail has just ended.
        let _ = self.jail.channel.write_all(&[signal as u8]);
        // A KILL may follow, and the CLI's old tokens may be void by now.
        self.logins.sync();
    }

    fn tick(&mut self) {
        if self.limit_hit.is_none() {
            self.limit_hit = self.watchdog.sample();
        }
        if self.limit_hit.is_some() {
            self.pass_on(SIGKILL);
        }
        self.logins.sync_if_due();
    }

    /// Returns the limit that ended the command, if one did.
    fn finish(mut self, exit: Exit) -> Option<String> {
        self.logins.sync();
        // A full folder fails a command before the next sample sees it.
        self.limit_hit.or_else(|| self.watchdog.full_folder().filter(|_| exit.code() != 0))
    }
}

fn has_ended(mut channel: &UnixStream) -> bool {
    !channel.read(&mut [0]).is_err_and(|error: io::Error| error.kind() == ErrorKind::WouldBlock)
}
