//! Pools, queues and signals over an HSA runtime.
