//! NVIDIA cards.
