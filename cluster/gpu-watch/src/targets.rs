//! Reads which architectures a program's embedded device code is for.

const CUDA_MAGIC: u32 = 0xba55_ed50;
const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// Gives `length` bytes at an offset in the device code, whose own length is not known beforehand.
pub type Reader<'a> = &'a dyn Fn(usize, usize) -> &'a [u8];

fn number(read: Reader, offset: usize, length: usize) -> usize {
    read(offset, length).iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// Empty for a format that is not known, such as a compressed bundle.
pub fn of(read: Reader) -> Vec<String> {
    if number(read, 0, 4) == CUDA_MAGIC as usize {
        cuda(read)
    } else if read(0, BUNDLE_MAGIC.len()) == BUNDLE_MAGIC {
        bundle(read)
    } else {
        Vec::new()
    }
}

/// A header, then entries that each have a kind, two lengths and an architecture.
fn cuda(read: Reader) -> Vec<String> {
    const PTX: usize = 1;
    let (first, length) = (number(read, 6, 2), number(read, 8, 8));
    let next = |&at: &usize| Some(at + number(read, at + 4, 4).max(1) + number(read, at + 8, 8));
    let within = |at: &usize| *at < first + length;
    let entries = std::iter::successors(Some(first).filter(within), |at| next(at).filter(within));
    let family = |at| if number(read, at, 2) == PTX { "compute" } else { "sm" };
    entries.map(|at| format!("{}_{}", family(at), number(read, at + 28, 4))).collect()
}

/// A count, then for each entry an offset, a size and an id such as `hipv4-amdgcn-amd-amdhsa--gfx90a`.
fn bundle(read: Reader) -> Vec<String> {
    let mut at = BUNDLE_MAGIC.len() + 8;
    let target = |_| {
        let id = read(at + 24, number(read, at + 16, 8));
        at += 24 + id.len();
        let id = String::from_utf8_lossy(id);
        Some(id[id.find("gfx")?..].to_owned())
    };
    (0..number(read, BUNDLE_MAGIC.len(), 8)).filter_map(target).collect()
}
