//! AQL packets, queues and signals.
