//! Image formats, layouts and sampling.
