//! One call on a stack.

use std::fmt;

use haloscope_analysis::Location;
use serde::{Deserialize, Serialize};

use crate::GpuPlace;

/// gdb's name for the frame between a handler and the code that it interrupted. No one called it.
const SIGNAL_FRAME: &str = "<signal handler called>";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// The user's code, with its source lines.
    User,
    /// The user's executable, where it was built without `-g`.
    Bare,
    /// A library, a system header, or code that a compiler made up.
    Library,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    C,
    /// HIP and CUDA too.
    Cpp,
    Fortran,
    Rust,
}

impl Language {
    pub fn of_file(file: &str) -> Language {
        match file.rsplit('.').next().unwrap_or_default() {
            "c" => Language::C,
            "rs" => Language::Rust,
            suffix => match suffix.to_ascii_lowercase().as_str() {
                "f" | "for" | "ftn" | "fpp" | "f77" | "f90" | "f95" | "f03" | "f08" | "cuf" => {
                    Language::Fortran
                }
                _ => Language::Cpp,
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub location: Option<Location>,
    pub origin: Origin,
}

impl Frame {
    pub fn is_user(&self) -> bool {
        self.origin == Origin::User
    }

    pub fn language(&self) -> Language {
        self.location.as_ref().map_or(Language::C, |place| Language::of_file(&place.file))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "{} at {location}", self.function),
            None => f.write_str(&self.function),
        }
    }
}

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
    let mut folded = Vec::new();
    for (level, frame) in stack.iter().enumerate() {
        if !is_library(frame) {
            folded.push((level, frame.clone()));
        } else if stack.get(level + 1).is_some_and(|caller| !is_library(caller))
            && frame.function != SIGNAL_FRAME
        {
            let function = mpi_name(&frame.function).unwrap_or_else(|| frame.function.clone());
            folded.push((level, Frame { function, location: None, origin: Origin::Library }));
        }
    }
    folded
}

/// The standard's name for an MPI entry point, which has a dozen aliases in the bindings.
fn mpi_name(symbol: &str) -> Option<String> {
    let symbol = symbol.to_ascii_lowercase();
    let symbol = symbol.trim_end_matches("@plt").trim_end_matches('_');
    let name = ["mpi_", "pmpi_", "ompi_"].iter().find_map(|prefix| symbol.strip_prefix(prefix))?;
    let name = ["_f08ts", "_f08", "_f"].iter().find_map(|s| name.strip_suffix(s)).unwrap_or(name);
    let (first, rest) = name.split_at_checked(1)?;
    Some(format!("MPI_{}{rest}", first.to_ascii_uppercase()))
}

#[cfg(test)]
pub(crate) mod tests {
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
