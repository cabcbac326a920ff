//! Slots and their queue.
