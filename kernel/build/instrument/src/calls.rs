//! What the functions of the C, C++ and Fortran libraries do to the program's memory.

use haloscope_trail::site::Effect;

#[rustfmt::skip]
const MATHEMATICS: [&str; 37] = [
    "sqrt", "cbrt", "pow", "exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "sin",
    "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "hypot", "fabs", "fmod", "fmin", "fmax", "fma", "floor", "ceil", "round", "trunc", "erf", "erfc",
    "tgamma",
];
#[rustfmt::skip]
const HARMLESS: [&str; 12] = [
    "__tls_get_addr", "strlen", "strcmp", "strncmp", "memcmp", "puts", "putchar", "fputs", "fputc",
    "fflush", "abs", "_gfortran_transfer_character_write",
];
/// Of OpenMP's runtimes. They write nothing that the compiler has not set before.
#[rustfmt::skip]
const TEAMWORK: [&str; 9] = [
    "__kmpc_for_static_", "__kmpc_push_", "__kmpc_global_thread_num", "__kmpc_barrier", "GOMP_barrier",
    "GOMP_teams4", "omp_get_thread_num", "omp_get_team_num", "omp_get_num_t",
];
#[rustfmt::skip]
const ENDINGS: [&str; 14] = [
    "exit", "_exit", "abort", "__assert_fail", "__stack_chk_fail", "__cxa_throw", "__cxa_rethrow",
    "_Unwind_Resume", "_gfortran_runtime_error", "_gfortran_runtime_error_at",
    "_gfortran_os_error_at", "_gfortran_stop_string", "_gfortran_stop_numeric",
    "_gfortran_error_stop_string",
];

pub fn never_returns(name: &str) -> bool {
    ENDINGS.contains(&name)
}

pub fn starts_team(name: &str) -> bool {
    ["GOMP_parallel", "GOMP_teams_reg", "__kmpc_fork_"].iter().any(|it| name.starts_with(it))
}

/// Whether a function is the body of an OpenMP construct.
pub fn is_teams_work(name: &str) -> bool {
    name.contains("._omp_fn.") || name.contains(".omp_outlined")
}

/// The size of its result, if it only works out a number from others.
pub fn mathematics(name: &str) -> Option<u8> {
    match name {
        "__powidf2" => Some(8),
        "__powisf2" => Some(4),
        _ if MATHEMATICS.contains(&name) => Some(8),
        _ => name.strip_suffix('f').filter(|it| MATHEMATICS.contains(it)).map(|_| 4),
    }
}

/// With the size of what it reads or prints, or the place of its format.
pub fn effect(name: &str) -> (Effect, u8) {
    let name = name.trim_start_matches("__isoc99_").trim_start_matches("__isoc23_");
    let size = |kinds: &str, start: &str| {
        let kind = name.strip_prefix(start).filter(|it| it.len() == 1 && kinds.contains(*it))?;
        Some(if "fij".contains(kind) { 4 } else { 8 })
    };
    if let Some(size) = size("dfijlm", "_ZNSirsER") {
        return (Effect::ReadStream, size);
    }
    if let Some(size) = size("df", "_ZNSolsE") {
        return (Effect::PrintStream, size);
    }
    let effect = match name {
        "scanf" => return (Effect::Scan, 0),
        "fscanf" | "sscanf" => return (Effect::Scan, 1),
        "malloc" | "_Znwm" | "_Znam" => Effect::Allocate,
        "aligned_alloc" | "memalign" => Effect::AllocateAligned,
        "posix_memalign" => Effect::AllocateInto,
        "calloc" => Effect::AllocateCleared,
        "realloc" => Effect::Reallocate,
        "free" | "_ZdlPv" | "_ZdlPvm" | "_ZdaPv" | "_ZdaPvm" => Effect::Free,
        "memcpy" | "memmove" => Effect::Move,
        "memset" => Effect::Fill,
        "read" | "pread" | "pread64" => Effect::Read,
        "_gfortran_internal_pack" => Effect::Pack,
        "_gfortran_internal_unpack" => Effect::Unpack,
        "fread" => Effect::ReadItems,
        "_gfortran_transfer_real" | "_gfortran_transfer_integer" => Effect::ReadFortran,
        "_gfortran_transfer_array" => Effect::ReadFortranArray,
        "printf" | "fprintf" | "_ZNSolsEi" | "_ZNSolsEl" => Effect::Print,
        "write" | "pwrite" | "pwrite64" | "_ZNSo5writeEPKcl" => Effect::Write,
        "fwrite" => Effect::WriteItems,
        "_gfortran_transfer_real_write" | "_gfortran_transfer_integer_write" => {
            Effect::WriteFortran
        }
        "_gfortran_transfer_array_write" => Effect::WriteFortranArray,
        _ if HARMLESS.contains(&name) || never_returns(name) || mathematics(name).is_some() => {
            Effect::None
        }
        // The device of OpenMP and OpenACC tells of its own copies.
        _ if ["__haloscope_", "GOACC_", "GOMP_target", "__tgt_", "acc_", "omp_target_"]
            .iter()
            .any(|it| name.starts_with(it)) =>
        {
            Effect::None
        }
        // A team's work is in the same file, and has history.
        _ if starts_team(name) || TEAMWORK.iter().any(|it| name.starts_with(it)) => Effect::None,
        _ => match buffers_of_mpi(name) {
            0 => Effect::Unknown,
            buffers => return (Effect::Mpi, buffers),
        },
    };
    (effect, 0)
}

/// A bit for each argument that is a buffer which the tracer follows.
fn buffers_of_mpi(name: &str) -> u8 {
    let name = name.to_lowercase();
    match name.strip_prefix("mpi_").unwrap_or_default().trim_end_matches('_') {
        "sendrecv" => 0b10_0001,
        "send" | "ssend" | "isend" | "issend" | "recv" | "irecv" | "sendrecv_replace" => 1,
        "reduce" | "allreduce" => 1,
        _ => 0,
    }
}
