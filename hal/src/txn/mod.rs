//! Transaction streams.
