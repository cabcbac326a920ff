//! A FIFO as a sign of life.
