//! Lines under all other output, which a thread keeps current.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::termios::{tcgetpgrp, tcgetwinsize};

use crate::common::{output, text};

const PAUSE: Duration = Duration::from_millis(200);
/// A frame that is slow to make, as with a huge queue, is made less often.
const PAUSE_PER_WORK: u32 = 20;

/// Dropping it erases it.
pub struct Footer {
    stop: Sender<()>,
    painter: Option<JoinHandle<()>>,
}

impl Footer {
    /// Does nothing unless stderr is a terminal.
    ///
    /// `frame` runs on another thread while this one may fork. It may read files, but must not
    /// print, take a lock or start a process.
    pub fn show(frame: impl FnMut() -> String + Send + 'static) -> Option<Self> {
        if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|it| it == "dumb") {
            return None;
        }
        let (stop, stopped) = mpsc::channel();
        // The thread inherits the mask. Otherwise it would take signals that a reactor waits for.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).ok()?;
        let painter = thread::Builder::new().spawn(move || paint(frame, &stopped));
        mask.thread_set_mask().expect("a mask that was in force is valid");
        Some(Self { stop, painter: Some(painter.ok()?) })
    }
}

impl Drop for Footer {
    fn drop(&mut self) {
        // Either fails only where the painter has ended already.
        let _ = self.stop.send(());
        let _ = self.painter.take().map(JoinHandle::join);
        output::erase_footer();
    }
}

fn paint(mut frame: impl FnMut() -> String, stopped: &Receiver<()>) {
    let mut pause = PAUSE;
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let started = Instant::now();
        if !is_background_job() {
            output::draw_footer(&fit(&frame()));
        }
        pause = PAUSE.max(started.elapsed() * PAUSE_PER_WORK);
    }
}

/// Then the screen belongs to the shell.
fn is_background_job() -> bool {
    tcgetpgrp(io::stderr()).is_ok_and(|foreground| foreground != rustix::process::getpgrp())
}

/// A line that wrapped, or scrolled away, could not be drawn over.
fn fit(frame: &str) -> Vec<String> {
    let size = tcgetwinsize(io::stderr()).ok().filter(|size| size.ws_row > 2 && size.ws_col > 2);
    let (rows, columns) = size.map_or((24, 80), |size| (size.ws_row.into(), size.ws_col.into()));
    let mut lines: Vec<String> = frame.lines().map(String::from).collect();
    if lines.len() >= rows {
        let hidden = lines.split_off(rows - 2).len();
        lines.push(format!("and {}", text::count(hidden, "more line")));
    }
    lines.iter().map(|line| text::clip(line, columns - 1)).collect()
}
