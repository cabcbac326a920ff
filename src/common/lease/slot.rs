//! A slot, as its user describes it.

use crate::common::error::{Error, Result};
use crate::common::gpu::Gpu;

const MAX_CAPACITY: u32 = 1000;
const MAX_NAME: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub name: String,
    pub replica: Option<String>,
    pub capacity: u32,
    pub gpu: Option<Gpu>,
    pub endpoint: Option<String>,
}

impl Slot {
    pub fn validate(&self) -> Result<()> {
        let name = &self.name;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:@+".contains(c);
        if !(1..=MAX_NAME).contains(&name.len())
            || name.starts_with('.')
            || !name.chars().all(is_plain)
        {
            return Err(Error::usage(format!("`{name}` is not a slot name")).hint(format!(
                "use up to {MAX_NAME} letters, digits and `._-:@+`, with no dot first"
            )));
        }
        if !(1..=MAX_CAPACITY).contains(&self.capacity) {
            return Err(Error::usage(format!(
                "the capacity of `{name}` must be from 1 to {MAX_CAPACITY}"
            )));
        }
        Ok(())
    }

    /// The holder needs a seat under each of these. The name excludes a `lease run` that knows
    /// nothing of the card, and the UUID excludes every other name for it.
    pub(super) fn lock_names(&self) -> impl Iterator<Item = &str> {
        let card = self.gpu.as_ref().map(|gpu| gpu.uuid.as_str()).filter(|uuid| *uuid != self.name);
        std::iter::once(self.name.as_str()).chain(card)
    }
}
