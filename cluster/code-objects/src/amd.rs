//! Clang's offload bundles, plain or compressed, and which devices their targets run on.

use std::io::Read;

use crate::{Unit, number};

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// The table of entries comes first, so the code itself stays compressed.
const LONGEST_TABLE: u64 = 64 << 10;

/// LLVM's targets for a whole family, and how the names of its devices start.
const GENERIC: [(&str, &[&str]); 6] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx94", "gfx95"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx11"]),
    ("gfx12-generic", &["gfx120"]),
];

/// `xnack` is whether the device retries page faults, where that is known.
pub fn runs_on(target: &str, device: &str, xnack: Option<bool>) -> bool {
    let device = device.split(':').next().unwrap_or_default();
    let mut parts = target.split(':');
    let processor = parts.next().unwrap_or_default();
    let in_family = |(name, starts): &(&str, &[&str])| {
        *name == processor && starts.iter().any(|start| device.starts_with(start))
    };
    let clashing = xnack.map(|on| if on { "xnack-" } else { "xnack+" });
    // SPIR-V is compiled for the device when it is loaded.
    (processor == device || processor == "amdgcnspirv" || GENERIC.iter().any(in_family))
        && parts.all(|feature| Some(feature) != clashing)
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_runs_on_its_processor_or_family_unless_a_feature_clashes() {
        assert!(runs_on("gfx90a:sramecc+:xnack-", "gfx90a", None));
        assert!(!runs_on("gfx90a:sramecc+:xnack-", "gfx90a", Some(true)));
        assert!(runs_on("gfx942:xnack+", "gfx942:xnack+", Some(true)));
        assert!(!runs_on("gfx90a", "gfx90c", None));
        assert!(runs_on("gfx9-4-generic", "gfx942", None));
        assert!(!runs_on("gfx9-generic", "gfx90a", None));
        assert!(runs_on("amdgcnspirv", "gfx1100", None));
    }
}
