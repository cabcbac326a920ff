//! A local log of `run` and `find` calls.
