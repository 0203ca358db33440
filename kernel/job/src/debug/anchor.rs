//! Keeps a breakpoint or a check on its line of source, through edits and where that has no code.

use std::path::PathBuf;
use std::rc::Rc;

use haloscope_host::{Host, files};
use haloscope_inspection::{Placement, Site, loop_around};
use similar::{DiffOp, TextDiff};

use crate::Job;

/// An edited line must keep this much of its text to count as the same.
const LEAST_LIKENESS: f32 = 0.5;

/// The text that a site's line number refers to.
#[derive(Clone)]
pub struct Anchor {
    path: PathBuf,
    text: Rc<str>,
}

impl Anchor {
    /// `None` for a site that is no line of a file that can be read.
    pub fn of(site: &Site, placements: &[Placement], host: &Host) -> Option<Anchor> {
        let Site::Line { file, .. } = site else { return None };
        let placed = placements.iter().find_map(|placement| placement.location.as_ref());
        let path = host.path(placed.map_or(file, |place| &place.file));
        Some(Anchor { text: files::read_text(&path).ok()?.into(), path })
    }

    /// Moves `site` to where its line is in the job's program, and says so if it is not the same.
    pub fn follow(&mut self, site: &mut Site, job: &Job) -> Option<String> {
        // Until it is built again, the program has the old numbers.
        let now =
            files::read_text(&self.path).ok().filter(|_| !job.sources.is_stale(&self.path))?;
        let was = site.to_string();
        let Site::Line { line, .. } = site else { return None };
        let (moved, is_kept) = new_line(&self.text, &now, *line);
        self.text = now.into();
        match (std::mem::replace(line, moved) == moved, is_kept) {
            (true, true) => None,
            (_, true) => Some(format!("has followed its line from {was} to {site}")),
            (_, false) => Some(format!("is now at {site}, since the line at {was} has gone")),
        }
    }
}

/// Where a line of `old` is in `new`, and whether it is still there and has not only left a place.
pub fn new_line(old: &str, new: &str, line: u32) -> (u32, bool) {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines().map(str::trim)));
    let index = line as usize - 1;
    let steps = similar::capture_diff_slices(similar::Algorithm::Patience, &old, &new);
    let Some(step) = steps.iter().find(|step| step.old_range().contains(&index)) else {
        return (line, true);
    };
    if let DiffOp::Equal { old_index, new_index, .. } = *step {
        return ((new_index + index - old_index) as u32 + 1, true);
    }
    // It may have been moved elsewhere, or edited where it is.
    let added =
        steps.iter().filter(|it| !matches!(it, DiffOp::Equal { .. })).flat_map(DiffOp::new_range);
    let moved = added.clone().find(|&other| new[other] == old[index] && old[index].len() > 8);
    let likeness = |other: usize| TextDiff::from_chars(old[index], new[other]).ratio();
    let edited = step.new_range().max_by(|&a, &b| likeness(a).total_cmp(&likeness(b)));
    match moved.or(edited.filter(|&other| likeness(other) >= LEAST_LIKENESS)) {
        Some(other) => (other as u32 + 1, true),
        None => (step.new_range().start as u32 + 1, false),
    }
}

/// The end of the loop that a site lies in, if the debugger has put it outside that loop.
pub(super) fn loop_left(site: &Site, placements: &[Placement]) -> Option<Site> {
    let Site::Line { line, .. } = site else { return None };
    let placed =
        placements.iter().filter_map(|it| it.location.as_ref()).min_by_key(|it| it.line)?;
    let source = (placed.line > *line).then(|| files::read_text(placed.file.as_ref()).ok())??;
    let lines = loop_around(&source, &placed.file, *line)?;
    (!lines.contains(&placed.line)).then(|| Site::LoopEnd { file: placed.file.clone(), lines })
}

/// A sentence, if a site is not at the line that was asked for.
pub fn displacement(site: &Site, placements: &[Placement]) -> Option<String> {
    let Site::Line { line, .. } = site else { return None };
    let actual = placements.iter().find_map(|it| it.location.as_ref())?.line;
    let place = match actual.cmp(line) {
        std::cmp::Ordering::Equal => return None,
        std::cmp::Ordering::Greater => format!("on the next line that has: {actual}"),
        std::cmp::Ordering::Less => {
            format!("at the end of each pass of the loop that starts at line {actual}")
        }
    };
    Some(format!("Line {line} has no code, so it is {place}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_followed_through_edits() {
        let old = "start();\nexchange(u, n);\nrelax(u, v);\nend();\n";
        let relax = |new| new_line(old, new, 3);
        assert_eq!(
            relax("// a\r\n// b\r\nstart();\r\nexchange(u, n);\r\n  relax(u, v);\r\nend();"),
            (5, true)
        );
        assert_eq!(relax("start();\nwait();\nrelax(u, v, n);\nmore();\nend();\n"), (3, true));
        assert_eq!(relax("relax(u, v);\nstart();\nexchange(u, n);\nend();\n"), (1, true));
        assert_eq!(relax("start();\nexchange(u, n);\nend();\n"), (3, false));
    }
}
