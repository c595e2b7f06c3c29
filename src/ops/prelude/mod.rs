//! The parts of the operators that are written in the language itself.

/// Each file's name and text. A function is looked for in the file that defines it, so a program
/// parses only the files that it uses.
pub(crate) const FILES: [(&str, &str); 3] = [
    ("builtins.def", include_str!("builtins.def")),
    ("caffe2.def", include_str!("caffe2.def")),
    ("derivatives.def", include_str!("derivatives.def")),
];

/// The [`checksum`] of the files, and then each function's name and net, each after its length.
/// With these at hand, a program that only runs nets links no parser and no lowering.
/// `NETC_BLESS=1 cargo test` writes it.
const COMPILED: &[u8] = include_bytes!("compiled.bin");

/// `None` if the files have been edited since the nets were written.
pub(crate) const STORED: Option<&[u8]> = match COMPILED.split_first_chunk() {
    Some((stated, nets)) if u64::from_le_bytes(*stated) == checksum() => Some(nets),
    _ => None,
};

/// FNV-1a, over all but carriage returns, which a checkout may add.
pub(crate) const fn checksum() -> u64 {
    let (mut hash, mut file) = (0xcbf2_9ce4_8422_2325_u64, 0);
    while file < FILES.len() {
        let mut text = FILES[file].1.as_bytes();
        while let [byte, rest @ ..] = text {
            if *byte != b'\r' {
                hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
            }
            text = rest;
        }
        file += 1;
    }
    hash
}
