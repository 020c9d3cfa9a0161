//! The boundary of every call: its results, its error, and any panic.

use std::{
    cell::RefCell,
    ffi::{CString, c_char},
    mem::MaybeUninit,
    panic::{self, AssertUnwindSafe},
    ptr,
};

use crate::{
    status::{Failure, Result, Status},
    text::c_string,
};

#[derive(Default)]
struct LastError {
    message: CString,
    cause: CString,
}

thread_local! {
    static LAST_ERROR: RefCell<LastError> = RefCell::default();
}

/// Why the last call that failed in this thread did so, for people. It is never NULL, and is valid
/// until the thread's next call fails.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_error_message() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().message.as_ptr()).unwrap_or(c"".as_ptr())
}

/// The same for programs, after SEALKV_REFUSED or SEALKV_UNAVAILABLE: a name such as "invalid_key"
/// or "disk_full". After other failures it is empty.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_error_cause() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().cause.as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's version, such as "1.2.3".
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Runs the body of an exported function.
pub fn call(body: impl FnOnce() -> Result) -> Status {
    // A store that has panicked in a write refuses all later ones, so no half-made change is used.
    let result = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(Failure::new(Status::SealkvInternal, format!("a bug in sealkv: {text}")))
    });
    let Err(Failure { status, cause, message }) = result else { return Status::SealkvOk };
    let error = LastError { message: c_string(message), cause: c_string(cause) };
    // A thread that is ending has nowhere to keep it.
    let _ = LAST_ERROR.try_with(|last| last.replace(error));
    status
}

/// Runs `make` and writes its result to `out`, which holds the type's default after a failure.
pub fn fill<T: Default>(
    out: Option<&mut MaybeUninit<T>>,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    call(|| {
        let out = required(out, "the place for the result")?.write(T::default());
        *out = make()?;
        Ok(())
    })
}

/// Like [`fill`], for a new handle that the caller will own.
pub fn hand_out<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    fill(out, || Ok(Box::into_raw(Box::new(make()?))))
}

/// Like [`hand_out`], but the caller may not want the handle.
pub fn hand_out_if_wanted<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    match out {
        Some(out) => hand_out(Some(out), make),
        None => call(|| make().map(drop)),
    }
}

/// Takes a handle back.
pub fn free<T>(handle: Option<Box<T>>) {
    call(|| {
        drop(handle);
        Ok(())
    });
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Failure::bad_argument(format!("{name} is NULL")))
}

/// The pointer that C knows a missing or a lent value by.
pub fn lend<T>(value: Option<&T>) -> *const T {
    value.map_or(ptr::null(), ptr::from_ref)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let number = 7;
        assert_eq!(call(|| panic!("number {number}\0")), Status::SealkvInternal);
        let message = LAST_ERROR.with_borrow(|last| last.message.clone());
        assert_eq!(message.to_str(), Ok("a bug in sealkv: number 7\\0"));
    }
}
