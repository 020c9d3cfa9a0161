//! Why a row is damaged.

use std::fmt::Display;

/// What is wrong with a row, in words. Any error or text converts to it.
#[derive(Debug)]
pub struct RowFault(pub String);

impl<T: Display> From<T> for RowFault {
    fn from(cause: T) -> Self {
        Self(cause.to_string())
    }
}
