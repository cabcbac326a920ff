//! NVIDIA cards, as the driver lists them under `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{Context, Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// As `nvidia-smi` counts: the cards that this machine or container has, in PCI order.
    pub index: u32,
    pub uuid: String,
    /// The N of `/dev/nvidiaN`, which need not be the index.
    pub minor: u32,
}

impl Gpu {
    /// All that CUDA opens to use this card and no other.
    pub fn device_nodes(&self) -> Vec<PathBuf> {
        let nodes = ["nvidiactl", "nvidia-uvm", &format!("nvidia{}", self.minor)];
        nodes.iter().map(|node| Path::new("/dev").join(node)).collect()
    }
}

pub fn discover() -> Vec<Gpu> {
    discover_under(Path::new("/"))
}

/// The card with this index, this UUID, or a UUID that starts so.
pub fn find(name: &str) -> Result<Gpu> {
    pick(&discover(), name)
}

/// Every card, or those that `CUDA_VISIBLE_DEVICES` leaves to us. Never none.
pub fn granted() -> Result<Vec<Gpu>> {
    let cards = discover();
    match std::env::var("CUDA_VISIBLE_DEVICES") {
        _ if cards.is_empty() => Err(none_found()),
        Ok(names) => {
            let picked = names.split(',').map(|name| pick(&cards, name.trim()));
            picked.collect::<Result<_>>().context("CUDA_VISIBLE_DEVICES")
        }
        Err(_) => Ok(cards),
    }
}

/// The cards of this Slurm job. Its indexes, like CUDA's, skip those that a device cgroup withholds.
pub fn of_slurm_job() -> Result<Vec<Gpu>> {
    let names = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_default();
    if matches!(names.as_str(), "" | "NoDevFiles") {
        return Ok(vec![]);
    }
    let can_open = |card: &Gpu| fs::File::open(format!("/dev/nvidia{}", card.minor)).is_ok();
    let usable = discover().into_iter().filter(can_open);
    let cards: Vec<_> = usable.zip(0..).map(|(card, index)| Gpu { index, ..card }).collect();
    names.split(',').map(|name| pick(&cards, name)).collect()
}

fn discover_under(root: &Path) -> Vec<Gpu> {
    let listed = fs::read_dir(root.join("proc/driver/nvidia/gpus")).into_iter().flatten().flatten();
    let mut by_bus_address: Vec<PathBuf> = listed.map(|entry| entry.path()).collect();
    by_bus_address.sort();
    by_bus_address
        .iter()
        .filter_map(|dir| identify(&fs::read_to_string(dir.join("information")).ok()?))
        // A container lists all of the host's cards, but has nodes only for its own.
        .filter(|(_, minor)| root.join(format!("dev/nvidia{minor}")).exists())
        .zip(0..)
        .map(|((uuid, minor), index)| Gpu { index, uuid, minor })
        .collect()
}

/// A usable card's UUID and minor.
fn identify(information: &str) -> Option<(String, u32)> {
    let field = |name| information.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    // The driver prints question marks for a card that it has not started.
    let uuid = field("GPU UUID:").filter(|uuid| !uuid.contains('?'))?;
    let minor = field("Device Minor:")?.parse().ok()?;
    (field("GPU Excluded:") != Some("Yes")).then(|| (uuid.to_owned(), minor))
}

fn pick(cards: &[Gpu], name: &str) -> Result<Gpu> {
    let is_named = |card: &&Gpu| {
        name.parse() == Ok(card.index) || (name.starts_with("GPU-") && card.uuid.starts_with(name))
    };
    match cards.iter().filter(is_named).collect::<Vec<_>>()[..] {
        [card] => Ok((*card).clone()),
        _ if cards.is_empty() => Err(none_found()),
        _ => {
            let known: Vec<_> = cards.iter().map(|c| format!("{} ({})", c.index, c.uuid)).collect();
            Err(Error::usage(format!("`{name}` does not name one GPU"))
                .hint(format!("the cards here are {}", known.join(", "))))
        }
    }
}

fn none_found() -> Error {
    Error::runtime("found no NVIDIA GPU in /proc/driver/nvidia/gpus with its node in /dev")
        .hint("run `nvidia-smi -L`: it starts the cards and creates their nodes")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_card(root: &Path, bus: &str, uuid: &str, minor: u32, excluded: &str) {
        let dir = root.join("proc/driver/nvidia/gpus").join(bus);
        fs::create_dir_all(&dir).unwrap();
        let information = format!(
            "Model: \t\t NVIDIA L4\nGPU UUID: \t {uuid}\nBus Location: \t {bus}\n\
             Device Minor: \t {minor}\nGPU Excluded:\t {excluded}\n"
        );
        fs::write(dir.join("information"), information).unwrap();
        fs::create_dir_all(root.join("dev")).unwrap();
        fs::write(root.join(format!("dev/nvidia{minor}")), "").unwrap();
    }

    fn machine() -> Vec<Gpu> {
        let root = tempfile::tempdir().unwrap();
        add_card(root.path(), "0000:c1:00.0", "GPU-ab22", 0, "No");
        add_card(root.path(), "0000:0a:00.0", "GPU-ab11", 3, "No");
        add_card(root.path(), "0000:01:00.0", "GPU-of-another-container", 1, "No");
        fs::remove_file(root.path().join("dev/nvidia1")).unwrap();
        add_card(root.path(), "0000:02:00.0", "GPU-excluded", 2, "Yes");
        add_card(root.path(), "0000:d0:00.0", "GPU-????????-????", 4, "No");
        discover_under(root.path())
    }

    #[test]
    fn usable_cards_are_counted_in_bus_order_whatever_their_minors() {
        let card = |index, uuid: &str, minor| Gpu { index, uuid: uuid.into(), minor };
        assert_eq!(machine(), [card(0, "GPU-ab11", 3), card(1, "GPU-ab22", 0)]);
        let nodes = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia3"].map(PathBuf::from);
        assert_eq!(machine()[0].device_nodes(), nodes);
    }

    #[test]
    fn a_name_must_fit_exactly_one_card() {
        let cards = machine();
        for name in ["1", "GPU-ab22", "GPU-ab2"] {
            assert_eq!(pick(&cards, name).unwrap(), cards[1]);
        }
        for name in ["2", "GPU-ab", "", "ab22"] {
            assert!(pick(&cards, name).unwrap_err().hints[0].contains("0 (GPU-ab11)"));
        }
    }
}
