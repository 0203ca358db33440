//! Telling from a variable's name whether its value may be shown or passed on.

/// Whether the name suggests that the value must not be shown or stored.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let parts = ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "COOKIE", "_KEY", "JWT"];
    let words = ["PASS", "PAT", "PW", "PWD", "AUTH", "APIKEY"];
    parts.iter().any(|part| name.contains(part))
        || (name.contains('_') && name.split('_').any(|word| words.contains(&word)))
}

/// Whether it is one of the settings of shells, compilers, MPI and GPUs, which hold nothing private.
pub fn is_harmless(name: &str) -> bool {
    const NAMES: &str = "PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH HOME PWD OLDPWD TMPDIR SHELL SHLVL \
        TERM TZ LANG LANGUAGE LOADEDMODULES PE_ENV CC CXX FC F90 CFLAGS CXXFLAGS CPPFLAGS FFLAGS \
        FCFLAGS HIPFLAGS LDFLAGS LDLIBS";
    const FAMILIES: [&str; 9] =
        ["LC_", "HALOSCOPE_", "OMP_", "HIP_", "HSA_", "ROCR_", "CUDA_", "SYCL_", "MPICH_"];
    let is_known = NAMES.split_whitespace().any(|known| known == name)
        || FAMILIES.iter().any(|family| name.starts_with(family));
    is_known && !is_secret(name)
}
