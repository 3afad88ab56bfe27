//! Strided access patterns.
