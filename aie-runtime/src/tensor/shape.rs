//! An array's element type and dimensions.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};
use aie_program::ElementType;

/// NumPy's own limit.
const MAX_DIMENSIONS: usize = 64;

/// An element type and the length of each dimension, outermost first. It reads and prints as
/// `i32[512,512]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    element: ElementType,
    dimensions: Vec<usize>,
    bytes: usize,
}

impl Shape {
    /// An array of `element` with these dimensions, unless no memory could hold it.
    ///
    /// # Errors
    /// [`Error::Invalid`] for more than 64 dimensions, or a size that overflows.
    pub fn new(element: ElementType, dimensions: &[usize]) -> Result<Self> {
        if dimensions.len() > MAX_DIMENSIONS {
            return Err(Error::Invalid(format!(
                "an array has at most {MAX_DIMENSIONS} dimensions"
            )));
        }
        let bytes =
            dimensions.iter().try_fold(element.size(), |bytes, &len| bytes.checked_mul(len));
        match bytes.filter(|&bytes| isize::try_from(bytes).is_ok()) {
            Some(bytes) => Ok(Self { element, dimensions: dimensions.to_vec(), bytes }),
            None => Err(Error::Invalid(format!(
                "an array of {element} with dimensions {dimensions:?} is too large"
            ))),
        }
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The dimensions.
    pub fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::Invalid(format!("{text:?} is not a shape such as i32[512,512]: {why}"))
        };
        let parts = text.trim().strip_suffix(']').and_then(|rest| rest.split_once('['));
        let (name, lengths) = parts.ok_or_else(|| invalid("the brackets are missing"))?;
        let element = ElementType::ALL
            .iter()
            .find(|element| element.name() == name.trim_end())
            .ok_or_else(|| {
                let names: Vec<&str> =
                    ElementType::ALL.iter().map(|element| element.name()).collect();
                invalid(&format!("the types are {}", names.join(", ")))
            })?;
        // One number alone has no dimensions.
        let lengths = lengths.split(',').filter(|_| !lengths.trim().is_empty());
        let dimensions: Result<Vec<usize>, _> = lengths.map(|len| len.trim().parse()).collect();
        Self::new(*element, &dimensions.map_err(|_| invalid("a dimension is not a whole number"))?)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dimensions: Vec<String> = self.dimensions.iter().map(usize::to_string).collect();
        write!(f, "{}[{}]", self.element, dimensions.join(","))
    }
}
