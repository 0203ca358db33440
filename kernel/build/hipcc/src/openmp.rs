//! OpenMP offload with clang. Only the host's code is made, and our device runs its version of each region.

/// clang's own header answers `omp_is_initial_device` at compile time.
pub const HEADER: &str = "#include_next <omp.h>
int __haloscope_is_initial_device(void) __asm__(\"__haloscope_is_initial_device\");
#define omp_is_initial_device __haloscope_is_initial_device
";

pub fn flags() -> [String; 2] {
    [
        format!("-fopenmp-targets={}-pc-linux-gnu", std::env::consts::ARCH),
        "--offload-host-only".into(),
    ]
}

/// A region is known to the runtime by the address of a byte. This makes it that of its function.
pub fn name_regions(ir: &str) -> String {
    let renamed = |line: &str| {
        let (id, _) = line
            .split_once(" = ")
            .filter(|it| it.0.trim_end_matches('"').ends_with(".region_id"))?;
        Some(format!(
            "{id} = weak alias i8, ptr {}",
            id.replacen('.', "", 1).replace(".region_id", "")
        ))
    };
    ir.lines().map(|line| renamed(line).unwrap_or_else(|| line.into()) + "\n").collect()
}
