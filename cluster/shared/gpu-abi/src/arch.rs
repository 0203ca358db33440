//! Which device can run the code that was built for a target.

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
    let level = |name: &str| name.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().ok();
    // nvcc embeds PTX, which any later device can compile.
    if device.starts_with("sm_") {
        return !target.starts_with("gfx") && level(target) <= level(device);
    }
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
        assert!(runs_on("compute_80", "sm_90", None) && !runs_on("sm_100", "sm_90", None));
        assert!(!runs_on("gfx90a", "sm_90", None));
    }
}
