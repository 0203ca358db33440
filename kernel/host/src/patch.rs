//! Unified diffs as people paste and type them: hunks are found by their text, and the counts in
//! their headers do not matter.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use similar::TextDiff;

use crate::{files, text};

/// After this, the diff that is shown is still right but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
struct FilePatch {
    path: PathBuf,
    creates: bool,
    deletes: bool,
    hunks: Vec<Hunk>,
}

#[derive(Debug, Default)]
struct Hunk {
    /// Where the header says that it starts, counted from 1.
    line: Option<usize>,
    /// Each with its mark: ' ', '-' or '+'.
    lines: Vec<(char, String)>,
}

/// A file before and after. `None` is a file that does not exist.
pub struct Change {
    pub path: PathBuf,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

/// Works out what `diff` changes in the files that `read` gives. What is already applied is left out.
pub fn plan(
    diff: &str,
    only_file: Option<&Path>,
    mut read: impl FnMut(&Path) -> Result<Option<Vec<u8>>>,
) -> Result<Vec<Change>> {
    let mut changes: Vec<Change> = Vec::new();
    for patch in parse(diff, only_file)? {
        let shown = patch.path.display();
        ensure!(
            changes.iter().all(|change| change.path != patch.path),
            "the patch names {shown} twice; put its hunks under one header"
        );
        let old = read(&patch.path)?;
        ensure!(old.is_some() || patch.creates || patch.deletes, "there is no file {shown}");
        let before = if patch.creates { &[] } else { old.as_deref().unwrap_or_default() };
        let new = match (&old, patch.deletes) {
            (None, true) => None,
            _ => {
                Some(apply(before, &patch.hunks).with_context(|| format!("{shown} is unchanged"))?)
            }
        };
        ensure!(
            !patch.creates || old.is_none() || old == new,
            "the patch creates {shown}, which exists already"
        );
        let new = new.filter(|content| !(patch.deletes && content.is_empty()));
        if old != new {
            changes.push(Change { path: patch.path, old, new });
        }
    }
    Ok(changes)
}

impl Change {
    pub fn add_to(&self, batch: &mut files::Batch, folder: &Path) -> Result<()> {
        let path = folder.join(&self.path);
        match &self.new {
            Some(content) => batch.write(&path, content)?,
            None => batch.delete(&path),
        }
        Ok(())
    }

    pub fn diff(&self) -> String {
        let text = |content: &Option<Vec<u8>>| {
            files::text(content.as_deref().unwrap_or_default())
                .lines()
                .flat_map(|line| [line, "\n"])
                .collect::<String>()
        };
        let name = |side, content: &Option<_>| {
            content
                .as_ref()
                .map_or("/dev/null".into(), |_| format!("{side}/{}", self.path.display()))
        };
        let (old, new) = (text(&self.old), text(&self.new));
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new);
        let hunks = diff.unified_diff();
        format!("--- {}\n+++ {}\n{hunks}", name("a", &self.old), name("b", &self.new))
    }
}

fn parse(diff: &str, only_file: Option<&Path>) -> Result<Vec<FilePatch>> {
    let mut patches: Vec<FilePatch> = Vec::new();
    let mut lines = diff.trim_end_matches(['\r', '\n']).lines().enumerate().peekable();
    while let Some((index, line)) = lines.next() {
        if let Some(old) = line.strip_prefix("--- ")
            && let Some((_, new)) = lines.next_if(|(_, next)| next.starts_with("+++ "))
        {
            let (old, new) = (file_named(old, "a/"), file_named(&new[4..], "b/"));
            let path = only_file.or(new).or(old).context("the patch names no file")?.to_owned();
            patches.push(FilePatch {
                path,
                creates: old.is_none(),
                deletes: new.is_none(),
                hunks: Vec::new(),
            });
            continue;
        }
        if ["diff ", "index ", "new file", "deleted file", "\\"]
            .iter()
            .any(|start| line.starts_with(start))
        {
            continue;
        }
        if patches.is_empty() {
            // Text before the first header is a description.
            let Some(path) = only_file else { continue };
            patches.push(FilePatch { path: path.to_owned(), ..FilePatch::default() });
        }
        let last = patches.len() - 1;
        let hunks = &mut patches[last].hunks;
        if let Some(header) = line.strip_prefix("@@") {
            let line = header
                .trim_start_matches([' ', '-'])
                .split([',', ' '])
                .next()
                .and_then(|n| n.parse().ok());
            hunks.push(Hunk { line, lines: Vec::new() });
            continue;
        }
        let mut characters = line.chars();
        // Editors strip the lone space of an empty context line.
        let mark = characters.next().map_or(' ', plain);
        ensure!(
            " +-".contains(mark),
            "line {} of the patch must start with a space, + or -: {line}",
            index + 1
        );
        let mut hunk = hunks.pop().unwrap_or_default();
        let (indent, rest) = characters
            .as_str()
            .split_at(characters.as_str().len() - characters.as_str().trim_start().len());
        hunk.lines.push((mark, indent.chars().map(plain).chain(rest.chars()).collect()));
        hunks.push(hunk);
    }
    ensure!(
        !patches.is_empty(),
        "the patch names no file. Start it with `--- a/FILE` and `+++ b/FILE`, or write %%patch FILE."
    );
    Ok(patches)
}

/// A handout has its own characters for a line's mark and indentation.
fn plain(character: char) -> char {
    text::typeset(character).and_then(|(_, typed)| typed.chars().next()).unwrap_or(character)
}

fn file_named<'a>(header: &'a str, side: &str) -> Option<&'a Path> {
    let name = header.split('\t').next()?.trim().trim_matches('"');
    (name != "/dev/null").then(|| Path::new(name.strip_prefix(side).unwrap_or(name)))
}

impl Hunk {
    /// The lines without those marked `left_out`.
    fn side(&self, left_out: char) -> Vec<&str> {
        self.lines
            .iter()
            .filter(|(mark, _)| *mark != left_out)
            .map(|(_, text)| text.as_str())
            .collect()
    }
}

fn apply(content: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>> {
    text::refuse_utf16(content)?;
    let body = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
    let mut lines: Vec<Vec<u8>> =
        body.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    let ending: &[u8] =
        if lines.first().is_some_and(|line| line.ends_with(b"\r\n")) { b"\r\n" } else { b"\n" };
    let unended = lines
        .last_mut()
        .filter(|last| !last.ends_with(b"\n"))
        .map(|last| last.extend(ending))
        .is_some();
    let mut drift = 0;
    for (number, hunk) in (1..).zip(hunks) {
        let (old, new) = (hunk.side('+'), hunk.side('-'));
        let expected = hunk.line.map(|line| line.saturating_add_signed(drift - 1));
        drift += new.len() as isize - old.len() as isize;
        let (before, after) = (places(&lines, &old), places(&lines, &new));
        let distance = |place: &usize| place.abs_diff(expected.unwrap_or(0));
        let nearest = |places: &[usize]| places.iter().copied().min_by_key(distance);
        let start = match (nearest(&before), nearest(&after)) {
            (None, Some(_)) => continue,
            (None, None) => {
                bail!("hunk {number} does not match the file. It expects:\n{}", old.join("\n"))
            }
            // One side can hold the other, and then the longer one tells.
            (Some(start), Some(done))
                if new.len() > old.len()
                    && (done..=done + new.len() - old.len()).contains(&start) =>
            {
                continue;
            }
            (Some(start), Some(done))
                if expected == Some(done) && start != done && !new.is_empty() =>
            {
                continue;
            }
            (Some(_), _) if before.len() > 1 && expected.is_none() => {
                bail!(
                    "hunk {number} matches in {} places. Give it more context lines.",
                    before.len()
                )
            }
            (Some(start), _) => start,
        };
        let mut existing = lines[start..].iter();
        let mut replacement = Vec::new();
        for (mark, text) in &hunk.lines {
            match mark {
                '+' => replacement.push([text.as_bytes(), ending].concat()),
                _ => replacement.extend(existing.next().filter(|_| *mark == ' ').cloned()),
            }
        }
        lines.splice(start..start + old.len(), replacement);
    }
    let mut patched = [&content[..content.len() - body.len()], &lines.concat()].concat();
    patched.truncate(patched.len().saturating_sub(if unended { ending.len() } else { 0 }));
    Ok(patched)
}

/// Where `wanted` occurs: exactly if it does anywhere, or else however the lines are spaced.
fn places(lines: &[Vec<u8>], wanted: &[&str]) -> Vec<usize> {
    let search = |same: fn(&[u8], &str) -> bool| -> Vec<usize> {
        let starts = 0..(lines.len() + 1).saturating_sub(wanted.len());
        let fits = |&start: &usize| lines[start..].iter().zip(wanted).all(|(a, b)| same(a, b));
        starts.filter(fits).collect()
    };
    let exact = search(|line, text| String::from_utf8_lossy(line).trim_end() == text.trim_end());
    if exact.is_empty() { search(is_alike) } else { exact }
}

fn is_alike(line: &[u8], text: &str) -> bool {
    match std::str::from_utf8(line) {
        Ok(line) => line.split_whitespace().eq(text.split_whitespace()),
        // In another encoding than the patch's, its accents cannot be compared.
        Err(_) => {
            let theirs = text.as_bytes().iter().filter(|byte| byte.is_ascii_graphic());
            line.iter().filter(|byte| byte.is_ascii_graphic()).eq(theirs)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies `diff` twice, since the second time must change nothing.
    fn patched(content: &str, diff: &str) -> Result<String> {
        let hunks = &parse(diff, Some(Path::new("f")))?[0].hunks;
        let once = apply(content.as_bytes(), hunks)?;
        assert_eq!(apply(&once, hunks)?, once);
        Ok(String::from_utf8(once)?)
    }

    #[test]
    fn the_file_keeps_its_line_endings_and_mark() {
        assert_eq!(
            patched("\u{feff}a\r\nb\r\nc", "@@ -9,9 +9,9 @@\n a\n-b\n+B\n").unwrap(),
            "\u{feff}a\r\nB\r\nc"
        );
    }

    #[test]
    fn additions_and_removals_at_the_edge_of_their_context_happen_once() {
        assert_eq!(patched("a\nb\n", " a\r\n+new\r\n").unwrap(), "a\nnew\nb\n");
        assert_eq!(patched("a\nb\n", "+new\n b\n").unwrap(), "a\nnew\nb\n");
        assert_eq!(patched("a\nb\nc\n", " a\n-b\n").unwrap(), "a\nc\n");
    }

    #[test]
    fn a_repeated_line_needs_a_number_or_context() {
        assert_eq!(patched("x\ny\nx\n", "@@ -3 +3 @@\n-x\n+z").unwrap(), "x\ny\nz\n");
        assert!(patched("x\ny\nx\n", "-x\n+z").unwrap_err().to_string().contains("2 places"));
    }

    #[test]
    fn a_change_of_indentation_alone_is_applied() {
        assert_eq!(
            patched("all:\n    cc a.c\n", "-    cc a.c\n+\tcc a.c").unwrap(),
            "all:\n\tcc a.c\n"
        );
    }

    #[test]
    fn text_that_is_not_there_is_named() {
        assert!(patched("a\n", "-q\n+r").unwrap_err().to_string().ends_with("expects:\nq"));
    }

    #[test]
    fn tabs_old_encodings_and_a_handouts_marks_are_seen_through() {
        let diff = "\u{a0}// café\n\u{2013}int a;\n+\u{a0}\u{a0}long a;";
        let hunks = &parse(diff, Some(Path::new("f"))).unwrap()[0].hunks;
        assert_eq!(apply(b"// caf\xe9\nint\ta;\n", hunks).unwrap(), b"// caf\xe9\n  long a;\n");
        assert!(apply("// cafè\nint a;\n".as_bytes(), hunks).is_err());
    }

    #[test]
    fn fuzz_patches() {
        let samples = [
            "diff x\n--- a/f\t1\n+++ b/f\n@@ -2,3 +2,3 @@\n b\n-c\n+C\n\n@@ -6 +6,2 @@\n+new\n a\n\\ No newline",
            "--- /dev/null\n+++ b/g\n+one\n",
            "--- a/f\n+++ /dev/null\n-a\n-b\n",
            " b\n-c\n+d",
            &format!("--- a/f\n+++ b/f\n-b\n-c\n{}", "+new\n".repeat(20_000)),
        ];
        haloscope_fuzz::text(&samples, |diff| {
            let read =
                |path: &Path| Ok((path == "f").then(|| "\u{feff}a\r\nb\r\nc\r\n\r\né\r\na".into()));
            [None, Some(Path::new("f"))].map(|only| {
                plan(diff, only, read).map(|all| Vec::from_iter(all.iter().map(Change::diff)))
            })
        });
    }
}
