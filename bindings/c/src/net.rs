//! Compiling source to nets, and reading and writing nets.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;

use netc::{CompilationUnit, Net};

use crate::error::{c_string, free, guard, invalid, netc_error};
use crate::pointers::{items, make, needed, string};

/// Functions from any number of source texts, of which each can be made a net.
pub struct netc_unit {
    unit: CompilationUnit,
    warnings: CString,
}

/// A compiled program, or anyone's NetDef.
pub struct netc_net {
    pub(crate) net: Net,
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_unit_new(
    made: Option<&mut MaybeUninit<*mut netc_unit>>,
) -> Option<Box<netc_error>> {
    make(made, || Ok(netc_unit { unit: CompilationUnit::new(), warnings: CString::default() }))
}

/// Adds the functions of `source`, which is Python if `name` ends in `.py`. It reads no file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_unit_define(
    unit: Option<&mut netc_unit>,
    name: *const c_char,
    source: *const c_char,
) -> Option<Box<netc_error>> {
    guard(|| {
        // SAFETY: the header's contract.
        let (name, source) = unsafe { (string(name, "name")?, string(source, "source")?) };
        Ok(needed(unit, "unit")?.unit.define(name, source)?)
    })
}

/// Adds the functions of a file, which can also import the files beside it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_unit_define_file(
    unit: Option<&mut netc_unit>,
    path: *const c_char,
) -> Option<Box<netc_error>> {
    // SAFETY: the header's contract.
    guard(|| Ok(needed(unit, "unit")?.unit.define_file(unsafe { string(path, "path")? })?))
}

/// Makes `source` what `import module` means from now on. It is Python if `module` ends in `.py`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_unit_add_import(
    unit: Option<&mut netc_unit>,
    module: *const c_char,
    source: *const c_char,
) -> Option<Box<netc_error>> {
    guard(|| {
        // SAFETY: the header's contract.
        let (module, source) = unsafe { (string(module, "module")?, string(source, "source")?) };
        needed(unit, "unit")?.unit.add_import(module, source);
        Ok(())
    })
}

/// Compiles the function `entry`. NULL means `main`, or else the last function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_unit_create_net(
    unit: Option<&mut netc_unit>,
    entry: *const c_char,
    made: Option<&mut MaybeUninit<*mut netc_net>>,
) -> Option<Box<netc_error>> {
    make(made, || {
        let unit = &mut needed(unit, "unit")?.unit;
        let entry = match entry.is_null() {
            true => unit.default_entry().ok_or_else(|| invalid("the unit has no function"))?,
            // SAFETY: the header's contract.
            false => unsafe { string(entry, "entry")? },
        };
        let entry = entry.to_owned();
        Ok(netc_net { net: unit.create_net(&entry)? })
    })
}

/// Gives the reports of all warnings so far, or "". They last until the next call of this on `unit`.
#[unsafe(no_mangle)]
pub extern "C" fn netc_unit_warnings(
    unit: Option<&mut netc_unit>,
    reports: Option<&mut MaybeUninit<*const c_char>>,
) -> Option<Box<netc_error>> {
    guard(|| {
        let netc_unit { unit, warnings } = needed(unit, "unit")?;
        let each = Vec::from_iter(unit.warnings().iter().map(ToString::to_string));
        *warnings = c_string(&each.join("\n\n"));
        needed(reports, "reports")?.write(warnings.as_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_unit_free(unit: Option<Box<netc_unit>>) {
    free(unit);
}

/// Reads a `.pbtxt` or `.prototxt` file as text, a `.json` file as JSON, and any other as binary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_net_load(
    path: *const c_char,
    made: Option<&mut MaybeUninit<*mut netc_net>>,
) -> Option<Box<netc_error>> {
    // SAFETY: the header's contract.
    make(made, || Ok(netc_net { net: Net::load(unsafe { string(path, "path")? })? }))
}

/// Decodes what a `.pb` file holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_net_from_bytes(
    bytes: *const c_void,
    size: usize,
    made: Option<&mut MaybeUninit<*mut netc_net>>,
) -> Option<Box<netc_error>> {
    make(made, || {
        // SAFETY: the header's contract.
        let bytes = unsafe { items(bytes.cast(), size, "bytes")? };
        Ok(netc_net { net: Net::from_bytes(bytes)? })
    })
}

/// Writes a `.pb`, `.pbtxt` or `.json` file, which is replaced whole or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_net_save(
    net: Option<&netc_net>,
    path: *const c_char,
) -> Option<Box<netc_error>> {
    // SAFETY: the header's contract.
    guard(|| Ok(needed(net, "net")?.net.save(unsafe { string(path, "path")? })?))
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_net_free(net: Option<Box<netc_net>>) {
    free(net);
}
