//! Clang's offload bundles, plain or compressed.

use std::io::Read;

use super::{Unit, number};

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// The table of entries comes first, so the code itself stays compressed.
const LONGEST_TABLE: u64 = 64 << 10;

pub(crate) fn unit(bytes: &[u8]) -> Unit {
    if bytes.starts_with(COMPRESSED) { compressed(bytes) } else { plain(bytes) }
}

/// A count, then for each entry an offset, a size and an id such as `hipv4-amdgcn-amd-amdhsa--gfx90a`.
fn plain(bytes: &[u8]) -> Unit {
    let rest = bytes.strip_prefix(PLAIN)?;
    let (mut targets, mut end, mut table) = (Vec::new(), 0, rest.get(8..)?);
    for _ in 0..number(rest, 0, 8)? {
        end = end.max(number(table, 0, 8)?.checked_add(number(table, 8, 8)?)?);
        let (id, others) = table.get(24..)?.split_at_checked(number(table, 16, 8)?)?;
        let id = String::from_utf8_lossy(id);
        targets.extend(id.split_once("amdhsa-").map(|(_, it)| it.trim_start_matches('-').into()));
        table = others;
    }
    Some((targets, end))
}

/// A version, a method, lengths that depend on the version, a hash, and then a plain bundle.
fn compressed(bytes: &[u8]) -> Unit {
    let (header, length) = match number(bytes, 4, 2)? {
        1 => (20, 20),
        2 => (24, number(bytes, 8, 4)?),
        3 => (32, number(bytes, 8, 8)?),
        _ => return None,
    };
    let packed = bytes.get(header..)?;
    let unpacked: Box<dyn Read> = match number(bytes, 6, 2)? {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        1 => Box::new(ruzstd::decoding::StreamingDecoder::new(packed).ok()?),
        _ => return None,
    };
    let mut table = Vec::new();
    unpacked.take(LONGEST_TABLE).read_to_end(&mut table).ok()?;
    Some((plain(&table)?.0, length))
}
