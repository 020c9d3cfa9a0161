//! Bytes that come from C, and bytes that it comes to own.

use std::{ffi::c_void, mem, ptr, slice};

use zeroize::Zeroize;

use crate::status::{Failure, Result};

/// Bytes that you lend for one call. `data` may be NULL if `length` is 0.
#[repr(C)]
pub struct Data {
    data: *const c_void,
    length: usize,
}

/// Bytes that you own. A NUL follows them, so text can be used as a C string. Leave both members as
/// they are, and give them to sealkv_bytes_free.
#[derive(Default)]
#[repr(C)]
pub struct Bytes {
    data: *mut u8,
    length: usize,
}

impl Data {
    /// The length is checked first, so a wild one reads nothing.
    pub fn read(&self, limit: usize) -> Result<&[u8]> {
        match self.length {
            0 => Ok(&[]),
            length if length > limit => {
                Err(Failure::bad_argument(format!("the value has {length} bytes, over {limit}")))
            }
            _ if self.data.is_null() => Err(Failure::bad_argument("the value's data is NULL")),
            // SAFETY: Only C makes a `Data`, and the header has it lend so many bytes for the call.
            length => Ok(unsafe { slice::from_raw_parts(self.data.cast(), length) }),
        }
    }
}

impl From<Vec<u8>> for Bytes {
    /// The bytes may be a secret, so the copy that is left behind is wiped.
    fn from(mut bytes: Vec<u8>) -> Self {
        let length = bytes.len();
        let terminated = [&bytes[..], &[0]].concat().into_boxed_slice();
        bytes.zeroize();
        Self { data: Box::into_raw(terminated).cast(), length }
    }
}

/// Wipes and frees the bytes, and sets them to NULL and 0. Doing so twice is harmless.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_bytes_free(bytes: Option<&mut Bytes>) {
    let Bytes { data, length } = bytes.map(mem::take).unwrap_or_default();
    if !data.is_null() {
        // SAFETY: `Bytes::from` made this pointer from a box of that many bytes and a NUL, and the
        // header has C leave it unchanged. `take` has made sure that it is freed only once.
        let mut owned = unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(data, length + 1)) };
        owned.zeroize();
    }
}
