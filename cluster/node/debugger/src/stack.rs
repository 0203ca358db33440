//! Call stacks, and which of their frames are the user's.

use std::path::Path;

use haloscope_base::Rank;
use haloscope_base::whose::{NVCC_STUBS, is_user_module, is_user_source};
use haloscope_inspection::{Frame, LAUNCH_STUB, Origin};
use serde_json::Value;

use crate::code_map::CodeMap;
use crate::command::location_of;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result};

/// Runaway recursion leaves hundreds of thousands.
const MOST_FRAMES: usize = 128;

/// clang names a target region `__omp_offloading_DEVICE_FILE_function_lLINE`, and adds to that.
pub(crate) fn readable(function: &str) -> String {
    let host = || {
        let rest = function.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
        let is_line =
            |&(at, _): &(usize, &str)| rest[at + 2..].starts_with(|c: char| c.is_ascii_digit());
        Some(&rest[..rest.rmatch_indices("_l").find(is_line)?.0])
    };
    // GCC adds to the function's symbol, which for Fortran has its module too.
    let parent = function.split_once("._omp_fn.").map(|it| it.0.rsplit("_MOD_").next());
    match (host(), parent.flatten()) {
        (Some(host), _) => format!("{host} (target region)"),
        (_, Some(parent)) => format!("{parent} (parallel region)"),
        _ => haloscope_base::brief_function(function),
    }
}

impl CodeMap {
    fn frame(&self, fields: &Value) -> Frame {
        let address = fields["addr"].address().unwrap_or_default();
        let module = self.region_of(address).map_or("", |region| &region.file);
        let in_executable =
            Path::new(module) == self.executable && !haloscope_base::python::is_interpreter(module);
        let (function, location) = (readable(fields["func"].text()), location_of(fields));
        let origin = match &location {
            Some(place) if !is_user_source(&place.file) => Origin::Library,
            _ if function.contains(LAUNCH_STUB) || function == "_start" => Origin::Library,
            Some(_) if in_executable || is_user_module(module) => Origin::User,
            None if in_executable && !function.ends_with("@plt") => Origin::Bare,
            _ => Origin::Library,
        };
        Frame { function, location, origin }
    }
}

impl Debugger {
    /// The stack of the rank's selected thread, innermost first. An index is gdb's frame level.
    pub fn stack(&mut self, rank: Rank) -> Result<Vec<Frame>> {
        let native = self.native_stack(rank)?;
        self.with_python(rank, native)
    }

    /// As gdb sees it.
    pub(crate) fn native_stack(&mut self, rank: Rank) -> Result<Vec<Frame>> {
        if let Some(stack) = &self.stopped(rank)?.stack {
            return Ok(stack.clone());
        }
        let frames = self.unwind(rank)?;
        let addresses = frames.items().iter().filter_map(|it| it["addr"].address());
        let code = self.inferior(rank)?.code_at(addresses);
        let mut stack: Vec<Frame> = frames.items().iter().map(|frame| code.frame(frame)).collect();
        // nvcc launches a kernel from a host function that has its name and its lines.
        let is_stub =
            |it: &Frame| it.location.as_ref().is_some_and(|at| at.file.contains(NVCC_STUBS));
        if let Some(proxy) = stack.iter().rposition(is_stub).and_then(|it| stack.get_mut(it + 1)) {
            proxy.origin = Origin::Library;
        }
        // In a program that has debug information, code without it was linked in from elsewhere.
        if stack.iter().any(Frame::is_user) {
            let bare = stack.iter_mut().filter(|frame| frame.origin == Origin::Bare);
            bare.for_each(|frame| frame.origin = Origin::Library);
        }
        if let Some(kernel) = self.inferior(rank)?.kernel {
            stack = self.join_stacks(rank, kernel, stack, |frame| code.frame(frame))?;
        }
        Ok(self.inferior(rank)?.stack.insert(stack).clone())
    }

    /// The frame that expressions see: the user's innermost, until another is selected.
    pub fn selected_level(&mut self, rank: Rank) -> Result<usize> {
        let own = self.stack(rank)?.iter().position(|frame| frame.origin != Origin::Library);
        Ok(self.inferior(rank)?.level.or(own).unwrap_or(0))
    }

    pub fn selected_frame(&mut self, rank: Rank) -> Result<Frame> {
        let level = self.selected_level(rank)?;
        let no_stack = || Error::Refused(format!("the stack of rank {rank} cannot be read"));
        self.stack(rank)?.into_iter().nth(level).ok_or_else(no_stack)
    }

    /// The choice lasts until the rank moves.
    pub fn select_level(&mut self, rank: Rank, level: usize) -> Result<()> {
        if level >= self.stack(rank)?.len() {
            return Err(Error::Refused(format!("rank {rank} has no frame {level}")));
        }
        self.inferior(rank)?.level = Some(level);
        Ok(())
    }

    pub(crate) fn depth(&mut self, rank: Rank) -> Result<usize> {
        match self.native_stack(rank)?.len() {
            MOST_FRAMES => {
                Ok(self.mi(rank, "-stack-info-depth")?["depth"].number().unwrap_or(MOST_FRAMES))
            }
            depth => Ok(depth),
        }
    }

    /// gdb can unwind only through libraries whose symbols it has read. They are read as a stack
    /// meets them, which is a handful of the sixty that Open MPI loads.
    fn unwind(&mut self, rank: Rank) -> Result<Value> {
        loop {
            let thread = self.stopped(rank)?.thread;
            let command = format!("-stack-list-frames --thread {thread} 0 {}", MOST_FRAMES - 1);
            let frames = self.gdb.run(&command)?["stack"].take();
            let libraries = &self.inferior(rank)?.libraries;
            let nameless = frames.items().iter().filter(|frame| frame["func"] == "??");
            let mut met = nameless.map(|frame| frame["from"].text());
            let Some(unread) = met.find(|&library| libraries.get(library) == Some(&false)) else {
                if self.bring_in_line(rank, thread, &frames) {
                    continue;
                }
                return Ok(frames);
            };
            // What other ranks have met, this one is likely to meet next.
            let known = self.inferiors.values().flat_map(|inferior| &inferior.libraries);
            let wanted: Vec<_> =
                known.filter(|(_, read)| **read).map(|(it, _)| it.clone()).collect();
            self.read_symbols(rank, |library| {
                library == unread || wanted.iter().any(|it| it == library)
            })?;
        }
    }

    pub(crate) fn read_symbols(&mut self, rank: Rank, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let inferior = self.inferior(rank)?;
        let mut patterns = Vec::new();
        for (library, read) in &mut inferior.libraries {
            if !*read && wanted(library) {
                *read = true;
                patterns.push(library.replace(['[', ']', '*', '^', '$', '\\'], "."));
            }
        }
        if !patterns.is_empty() {
            let command = quote(&format!("sharedlibrary {}", patterns.join("\\|")));
            let context = inferior.context();
            let command = format!("-interpreter-exec {context} console {command}");
            crate::error::unless_refused(self.gdb.run(&command))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rusts_library_is_not_the_users_wherever_its_source_is() {
        let installed = "/home/a/.rustup/toolchains/stable/lib/rustlib/src/rust";
        for root in ["/rustc/59807616e", installed] {
            assert!(!is_user_source(format!("{root}/library/core/src/slice/index.rs")));
        }
        assert!(is_user_source("/home/a/library/src/index.rs"));
    }

    #[test]
    fn a_target_region_is_named_after_its_function() {
        let outlined = "__omp_offloading_fe00_b622bb_my_loop_l8_debug__.omp_outlined_debug__";
        assert_eq!(readable(outlined), "my_loop (target region)");
        assert_eq!(readable("step_l2"), "step_l2");
        assert_eq!(readable("flux::__solver_MOD_flux._omp_fn.0"), "flux (parallel region)");
    }
}
