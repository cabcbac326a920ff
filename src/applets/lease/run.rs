//! `weir lease run`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use bstr::ByteSlice;

use super::{allowed, foreground};
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::gpu::{self, Gpu};
use crate::common::lease::{self, PRIORITIES, Request, Slot};
use crate::common::units::Seconds;
use crate::common::{paths, process};

#[derive(clap::Args)]
#[group(skip)]
#[command(override_usage = "weir lease run [OPTIONS] <--slot NAME|--gpu LIST> -- <CMD>...")]
pub struct Args {
    /// A slot that will do; repeat for more. {replica} in CMD's arguments becomes the winner's
    #[arg(long = "slot", value_name = "NAME[=REPLICA]", required_unless_present = "gpu")]
    slots: Vec<String>,
    /// Take one of these NVIDIA cards, by index or UUID, and set CUDA_VISIBLE_DEVICES
    #[arg(long, value_name = "auto|LIST", value_delimiter = ',', conflicts_with = "slots")]
    gpu: Vec<String>,
    /// How many may hold each slot at once
    #[arg(long, value_name = "N", default_value = "1")]
    capacity: u32,
    /// From -10 to 10. Each step passes up to 16 earlier waiters
    #[arg(long, value_name = "N", default_value = "0", allow_negative_numbers = true)]
    priority: i8,
    /// Pass the slot over while its server refuses connections and another is healthy
    #[arg(long = "endpoint", value_name = "NAME=URL")]
    endpoints: Vec<String>,
    /// Prefer the free slot that last served this key
    #[arg(long, value_name = "KEY")]
    affinity: Option<String>,
    /// Exit 75 if no slot comes free in this time
    #[arg(long, value_name = "SECS")]
    wait_timeout: Option<Seconds>,
    /// End CMD after this time and exit 124 [default: a wrapper's -t and a grace, else none]
    #[arg(long, value_name = "SECS")]
    timeout: Option<Seconds>,
    /// A NAME-worker or a name in $WEIR_LEASE_ALLOW, and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let mut command = allowed::command(&args.command[0])?;
    let lease = lease::acquire(&args.request()?)?;

    let replica = lease.slot.replica.as_ref().unwrap_or(&lease.slot.name);
    command.args(args.command[1..].iter().map(|argument| with_replica(argument, replica)));
    if let Some(gpu) = &lease.slot.gpu {
        // Not the index: CUDA counts cards fastest first, which need not be our order.
        command.env("CUDA_VISIBLE_DEVICES", &gpu.uuid);
    }
    foreground::run(command, &args.command[0], lease, args.deadline())
}

impl Args {
    fn request(&self) -> Result<Request> {
        if !PRIORITIES.contains(&self.priority) {
            return Err(Error::usage(format!(
                "--priority {} is not from -10 to 10",
                self.priority
            )));
        }
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        Ok(Request {
            slots: self.slots()?,
            priority: self.priority,
            affinity: self.affinity.clone(),
            wait_timeout: self.wait_timeout.map(|Seconds(timeout)| timeout),
            already_waited: Duration::ZERO,
            command: words.join(" "),
            task: None,
            state_dir: paths::default_state_dir()?,
        })
    }

    fn slots(&self) -> Result<Vec<Slot>> {
        let slot = |name: &str, replica, gpu| Slot {
            name: name.to_owned(),
            replica,
            capacity: self.capacity,
            gpu,
            endpoint: None,
        };
        let named = self.slots.iter().map(|text| match text.split_once('=') {
            Some((name, replica)) => slot(name, Some(replica.to_owned()), None),
            None => slot(text, None, None),
        });
        let card = |gpu: &Gpu| slot(&gpu.uuid, Some(gpu.index.to_string()), Some(gpu.clone()));
        let mut slots: Vec<Slot> = named.chain(self.cards()?.iter().map(card)).collect();
        self.endpoints.iter().try_for_each(|text| set_endpoint(&mut slots, text))?;
        Ok(slots)
    }

    fn cards(&self) -> Result<Vec<Gpu>> {
        if self.gpu == ["auto"] {
            gpu::granted()
        } else {
            self.gpu.iter().map(|name| gpu::find(name)).collect()
        }
    }

    fn deadline(&self) -> Option<Duration> {
        let of_wrapper = || {
            allowed::worker_name(&self.command[0])?;
            let flag = self.command.windows(2).find(|pair| pair[0] == "-t")?;
            let Seconds(timeout) = flag[1].to_str()?.parse().ok()?;
            Some(timeout + process::deadline_grace())
        };
        self.timeout.map(|Seconds(timeout)| timeout).or_else(of_wrapper)
    }
}

fn set_endpoint(slots: &mut [Slot], text: &str) -> Result<()> {
    let (name, url) = text.split_once('=').unwrap_or_default();
    let is_url = url.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some());
    match slots.iter_mut().find(|slot| slot.name == name) {
        Some(slot) if is_url => slot.endpoint = Some(url.to_owned()),
        _ => {
            return Err(Error::usage(format!(
                "--endpoint {text} is not one of the slots and a URL"
            ))
            .hint("for example: --slot a --endpoint a=http://127.0.0.1:8080"));
        }
    }
    Ok(())
}

fn with_replica(argument: &OsStr, replica: &str) -> OsString {
    OsString::from_vec(argument.as_encoded_bytes().replace("{replica}", replica))
}
