//! Strings that come from C, and strings for it.

use std::{
    ffi::{CString, c_char},
    fmt::Display,
    slice,
    str::FromStr,
};

use crate::{
    call::required,
    status::{Failure, Result},
};

/// It holds a path, or a list of 256 of the longest subscriptions.
const MAX_TEXT_BYTES: usize = 128 << 10;

/// UTF-8 that ends with a NUL, of up to 128 KiB. In a list, commas part the items.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    /// `None` if the pointer is null. `name` is the argument's, for errors.
    pub fn optional(&self, name: &str) -> Result<Option<&str>> {
        if self.0.is_null() {
            return Ok(None);
        }
        // SAFETY: Only C makes a `Text`, and the header has it end with a NUL. No byte after the
        // first NUL is read. `CStr::from_ptr` would read a string of any length.
        let length = (0..=MAX_TEXT_BYTES).find(|&index| unsafe { self.0.add(index).read() } == 0);
        let length =
            length.ok_or_else(|| Failure::bad_argument(format!("{name} is over 128 KiB")))?;
        // SAFETY: These bytes have just been read, and the caller lends them for the call.
        let bytes = unsafe { slice::from_raw_parts(self.0.cast(), length) };
        let text = str::from_utf8(bytes);
        text.map(Some).map_err(|_| Failure::bad_argument(format!("{name} is not UTF-8")))
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        required(self.optional(name)?, name)
    }

    pub fn parse_optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.optional(name)?.map(|text| parse(text, name)).transpose()
    }

    /// A null pointer is an empty list.
    pub fn parse_list<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>> {
        let items = self.optional(name)?.unwrap_or_default().split(',');
        items.filter(|item| !item.trim().is_empty()).map(|item| parse(item, name)).collect()
    }
}

fn parse<T: FromStr<Err: Display>>(text: &str, name: &str) -> Result<T> {
    text.trim().parse().map_err(|cause| Failure::bad_argument(format!("{name}: {cause}")))
}

/// A NUL would cut the text short in C, so it is spelled out.
pub fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}
