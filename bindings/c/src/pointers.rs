//! Reading the arguments of a call, and writing its result.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use crate::error::{Outcome, guard, invalid, netc_error};

/// The argument called `name`, unless it is NULL.
pub(crate) fn needed<T>(argument: Option<T>, name: &str) -> Outcome<T> {
    argument.ok_or_else(|| invalid(format!("`{name}` is NULL")))
}

/// `text` is NULL, or a C string that lasts for `'a`.
pub(crate) unsafe fn string<'a>(text: *const c_char, name: &str) -> Outcome<&'a str> {
    needed((!text.is_null()).then_some(()), name)?;
    // SAFETY: it is not NULL, and the caller promises the rest.
    unsafe { CStr::from_ptr(text) }.to_str().map_err(|_| invalid(format!("`{name}` is not UTF-8")))
}

/// Why there cannot be `count` items at `first`, which may be anything if there are none.
pub(crate) fn check_items<T>(first: *const T, count: usize, name: &str) -> Outcome<()> {
    match count {
        0 => Ok(()),
        _ if first.is_null() => Err(invalid(format!("`{name}` is NULL"))),
        _ if !first.is_aligned() => Err(invalid(format!("`{name}` is not aligned for its type"))),
        _ if count > isize::MAX as usize / size_of::<T>() => {
            Err(invalid(format!("`{name}` cannot have {count} items")))
        }
        _ => Ok(()),
    }
}

/// `first` is NULL, or has `count` items that last for `'a`.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    check_items(first, count, name)?;
    // SAFETY: the pointer has been checked, and the caller promises the rest.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } })
}

/// The call that leaves a new handle in `made`, or else NULL.
pub(crate) fn make<T>(
    made: Option<&mut MaybeUninit<*mut T>>,
    work: impl FnOnce() -> Outcome<T>,
) -> Option<Box<netc_error>> {
    guard(|| {
        let made = needed(made, "made")?.write(std::ptr::null_mut());
        *made = Box::into_raw(Box::new(work()?));
        Ok(())
    })
}
