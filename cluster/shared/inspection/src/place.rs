//! Where a rank stands, and its stack as people want to see it.

use serde::{Deserialize, Serialize};

use crate::{Frame, GpuPlace, LAUNCH_STUB, Origin};

/// gdb's name for the frame between a handler and the code that it interrupted. No one called it.
const SIGNAL_FRAME: &str = "<signal handler called>";
const TRACER: &str = "haloscope_tracer";
/// The virtual GPU's compiler puts these calls into kernels.
const GPU_HOOK: &str = "__haloscope_";

/// Where a stopped rank is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Innermost first. An index is a frame's level.
    pub stack: Vec<Frame>,
    /// Of the selected frame.
    pub level: usize,
    pub gpu: Option<GpuPlace>,
}

impl Place {
    pub fn frame(&self) -> Option<&Frame> {
        self.stack.get(self.level)
    }

    /// Which GPU thread it is, counted as the kernel's language counts.
    pub fn gpu_thread(&self) -> Option<String> {
        let own = self.stack.iter().find(|frame| frame.is_user());
        let is_fortran = own.is_some_and(|it| it.language() == haloscope_base::Language::Fortran);
        self.gpu.as_ref().map(|gpu| if is_fortran { gpu.in_fortran() } else { gpu.to_string() })
    }

    /// The frames worth showing, each with its level.
    pub fn folded(&self) -> Vec<(usize, Frame)> {
        fold_libraries(&self.stack)
    }
}

/// Reduces each run of library frames to the call that the user's code made, and drops those below
/// `main`. Ranks that wait in one MPI call then look alike, wherever inside it they were caught.
fn fold_libraries(stack: &[Frame]) -> Vec<(usize, Frame)> {
    let is_library = |frame: &Frame| frame.origin == Origin::Library;
    if stack.iter().all(is_library) {
        return stack.iter().cloned().enumerate().collect();
    }
    let (mut folded, mut level) = (Vec::new(), 0);
    for run in stack.chunk_by(|inner, outer| is_library(inner) && is_library(outer)) {
        level += run.len();
        if !is_library(&run[0]) {
            folded.push((level - 1, run[0].clone()));
        } else if let Some(function) = entry_name(run).filter(|_| level < stack.len()) {
            folded.push((level - 1, Frame { function, location: None, origin: Origin::Library }));
        }
    }
    folded
}

/// The call that the user's code made into this run of library frames, if it made one.
fn entry_name(run: &[Frame]) -> Option<String> {
    let name = &run.last()?.function;
    if name.starts_with(TRACER) {
        // All of MPI's functions share the tracer's entry, and the real one is further in.
        let call = run.iter().rev().find_map(|frame| mpi_name(&frame.function));
        Some(call.unwrap_or_else(|| "MPI".into()))
    } else if name.contains(LAUNCH_STUB) {
        Some("(kernel launch)".into())
    } else if name == SIGNAL_FRAME || name.starts_with(GPU_HOOK) {
        None
    } else {
        Some(mpi_name(name).unwrap_or_else(|| name.clone()))
    }
}

/// The standard's name for an MPI entry point, which has a dozen aliases in the bindings.
pub fn mpi_name(symbol: &str) -> Option<String> {
    let symbol = symbol.to_ascii_lowercase();
    let symbol = symbol.trim_end_matches("@plt").trim_end_matches('_');
    let name = ["mpi_", "pmpi_", "ompi_"].iter().find_map(|prefix| symbol.strip_prefix(prefix))?;
    let name = ["_f08ts", "_f08", "_f"].iter().find_map(|s| name.strip_suffix(s)).unwrap_or(name);
    let (first, rest) = name.split_at_checked(1)?;
    Some(format!("MPI_{}{rest}", first.to_ascii_uppercase()))
}

#[cfg(test)]
pub(crate) mod tests {
    use haloscope_base::Location;

    use super::*;

    /// Frames such as `poll` (a library's) and `main:7` (the user's), innermost first.
    pub fn stack(text: &str) -> Vec<Frame> {
        let frame = |word: &str| match word.split_once(':') {
            Some((function, line)) => Frame {
                function: function.into(),
                location: Some(Location { file: "a.c".into(), line: line.parse().unwrap() }),
                origin: Origin::User,
            },
            None => Frame { function: word.into(), location: None, origin: Origin::Library },
        };
        text.split(' ').map(frame).collect()
    }

    fn folded(text: &str) -> Vec<Frame> {
        fold_libraries(&stack(text)).into_iter().map(|(_, frame)| frame).collect()
    }

    #[test]
    fn a_library_shows_only_its_entry() {
        assert_eq!(
            folded("poll progress PMPI_Recv body:3 worker GOMP_parallel main:9 _start"),
            stack("MPI_Recv body:3 GOMP_parallel main:9")
        );
    }

    #[test]
    fn our_own_frames_do_not_show() {
        assert_eq!(
            folded("poll PMPI_Recv forward haloscope_tracer_entry main:9"),
            stack("MPI_Recv main:9")
        );
        assert_eq!(folded("park __haloscope_line saxpy:3"), stack("saxpy:3"));
    }

    #[test]
    fn a_stack_of_nothing_but_libraries_is_kept() {
        assert_eq!(folded("poll start_thread"), stack("poll start_thread"));
    }

    #[test]
    fn bindings_go_by_the_standard_name() {
        for symbol in
            ["pmpi_comm_rank__", "mpi_comm_rank_f08_", "ompi_comm_rank_f", "PMPI_Comm_rank"]
        {
            assert_eq!(mpi_name(symbol).as_deref(), Some("MPI_Comm_rank"));
        }
        assert_eq!(mpi_name("memcpy"), None);
    }
}
