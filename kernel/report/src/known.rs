//! Findings that the user has accepted, kept in a file beside the sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use haloscope_base::files::Deed;
use haloscope_base::{Finding, Location, Severity};
use haloscope_host::{Host, files};
use serde::{Deserialize, Serialize};

pub const FILE: &str = "haloscope-known.toml";
const HEADER: &str =
    "# Findings that %accept has marked as known. Delete an entry to see it again.\n";
/// After these the program does not go on, so a report without them would explain nothing.
const FATAL: [&str; 5] = ["mpi.deadlock", "crash.", "run.exit", "run.timeout", "run.truncated"];

#[derive(Default, Serialize, Deserialize)]
struct Listing {
    #[serde(default)]
    known: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    code: String,
    severity: Severity,
    /// From the listing's folder.
    file: PathBuf,
    /// Only a hint: the line is known by its text, and by the two around it.
    line: u32,
    text: String,
    #[serde(default)]
    around: [String; 2],
    /// Other lines had the same text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_twins: bool,
    /// For people.
    #[serde(default)]
    says: String,
}

/// Each line that has any text, with its number. Reformatting changes no more than blanks.
fn lines_of(source: &str) -> Vec<(u32, String)> {
    let tidy = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    (1..).zip(source.lines().map(tidy)).filter(|it| !it.1.is_empty()).collect()
}

fn is_same(one: &str, other: &str) -> bool {
    one.replace(' ', "") == other.replace(' ', "")
}

fn around(lines: &[(u32, String)], at: usize) -> [String; 2] {
    [at.wrapping_sub(1), at + 1].map(|it| lines.get(it).map(|it| it.1.clone()).unwrap_or_default())
}

impl Entry {
    /// Where its line is now.
    fn line_in(&self, lines: &[(u32, String)]) -> Option<u32> {
        let alike = lines.iter().enumerate().filter(|(_, it)| is_same(&it.1, &self.text));
        let scored = alike.map(|(at, &(number, _))| {
            let kept = around(lines, at)
                .iter()
                .zip(&self.around)
                .filter(|(now, was)| is_same(now, was))
                .count();
            (kept, std::cmp::Reverse(number.abs_diff(self.line)), number)
        });
        scored.max().filter(|it| it.0 > 0 || !self.has_twins).map(|it| it.2)
    }
}

/// Reads each listing and each source once.
pub struct Known<'a> {
    host: &'a Host,
    listings: BTreeMap<PathBuf, Vec<Entry>>,
    sources: BTreeMap<PathBuf, Vec<(u32, String)>>,
}

impl<'a> Known<'a> {
    pub fn new(host: &'a Host) -> Self {
        Known { host, listings: BTreeMap::new(), sources: BTreeMap::new() }
    }

    fn source(&self, place: &Location) -> PathBuf {
        haloscope_base::files::tidy(&self.host.path(&place.file))
    }

    /// The nearest above a source. Another user's, as in `/tmp`, must not hide anything unless the source is theirs too.
    fn listing_of(source: &Path) -> Option<PathBuf> {
        use std::os::unix::fs::MetadataExt;
        let owner = |path: &Path| path.metadata().ok().map(|it| it.uid());
        let is_trusted = |it: &PathBuf| {
            owner(it).is_some()
                && [owner(source), owner("/proc/self".as_ref())].contains(&owner(it))
        };
        source.ancestors().skip(1).map(|it| it.join(FILE)).find(is_trusted)
    }

    fn lines(&mut self, source: &Path) -> &[(u32, String)] {
        self.sources
            .entry(source.into())
            .or_insert_with(|| lines_of(&files::read_text(source).unwrap_or_default()))
    }

    pub fn has(&mut self, finding: &Finding) -> Result<bool> {
        let Some(place) = finding.location.as_ref().filter(|_| objection(finding).is_none()) else {
            return Ok(false);
        };
        let source = self.source(place);
        let Some(path) = Known::listing_of(&source) else { return Ok(false) };
        if !self.listings.contains_key(&path) {
            self.host.witness.note(Deed::Read, &path);
            let listing: Listing =
                toml::from_str(&files::read_text(&path)?).with_context(|| {
                    format!("{} cannot be read", self.host.shorten(&path).display())
                })?;
            self.listings.insert(path.clone(), listing.known);
        }
        self.lines(&source);
        // A warning that has become an error is news.
        let is_it = |entry: &Entry| {
            entry.code == finding.code
                && entry.severity <= finding.severity
                && path.with_file_name(&entry.file) == source
                && entry.line_in(&self.sources[&source]) == Some(place.line)
        };
        Ok(self.listings[&path].iter().any(is_it))
    }

    /// Adds all or none, and gives the files that it wrote to. What is there stays as the user left it.
    pub fn accept(mut self, findings: &[&Finding]) -> Result<Vec<PathBuf>> {
        let mut added = BTreeMap::<PathBuf, Listing>::new();
        for &finding in findings {
            let entry = self
                .entry(finding)
                .with_context(|| format!("`{}` cannot be accepted", finding.code))?;
            let inside = entry
                .file
                .starts_with(&self.host.directory)
                .then(|| self.host.directory.join(FILE));
            let path = Known::listing_of(&entry.file)
                .or(inside)
                .unwrap_or_else(|| entry.file.with_file_name(FILE));
            let file = entry.file.strip_prefix(path.parent().unwrap_or(&path))?.to_owned();
            let known = &mut added.entry(path).or_default().known;
            let is_repeat = |it: &Entry| {
                (&it.code, it.severity, &it.file, it.line)
                    == (&entry.code, entry.severity, &file, entry.line)
            };
            if !known.iter().any(is_repeat) && !self.has(finding)? {
                known.push(Entry { file, ..entry });
            }
        }
        for (path, listing) in added.iter().filter(|it| !it.1.known.is_empty()) {
            let old = files::read_if_there(path)?
                .map_or(Ok(HEADER.to_owned()), |it| files::exact_text(&it))?;
            files::write(path, format!("{}\n\n{}", old.trim_end(), toml::to_string(listing)?))?;
        }
        Ok(added.into_keys().collect())
    }

    fn entry(&mut self, finding: &Finding) -> Result<Entry> {
        ensure!(objection(finding).is_none(), "{}", objection(finding).unwrap_or_default());
        let place = finding.location.as_ref().context("it has no line")?;
        let file = self.source(place);
        let lines = self.lines(&file);
        let at = lines
            .iter()
            .position(|it| it.0 == place.line)
            .with_context(|| format!("the source has no code at {place}"))?;
        let text = lines[at].1.clone();
        Ok(Entry {
            code: finding.code.clone(),
            severity: finding.severity,
            line: place.line,
            around: around(lines, at),
            has_twins: lines.iter().filter(|it| is_same(&it.1, &text)).count() > 1,
            says: finding.symptom.clone(),
            text,
            file,
        })
    }
}

/// Why a finding can never be a known one.
pub fn objection(finding: &Finding) -> Option<&'static str> {
    let has_stopped = FATAL.iter().any(|it| finding.code.starts_with(it))
        || finding.code.starts_with("build.") && finding.is_error();
    match () {
        _ if has_stopped => Some("the work does not go on after it"),
        _ if finding.location.is_none() => Some("it has no line"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line_after(old: &str, line: u32, new: &str) -> Option<u32> {
        let lines = lines_of(old);
        let at = lines.iter().position(|it| it.0 == line).unwrap();
        let text = lines[at].1.clone();
        let has_twins = lines.iter().filter(|it| it.1 == text).count() > 1;
        let (code, file, says) = Default::default();
        let entry = Entry {
            code,
            severity: Severity::Error,
            file,
            line,
            text,
            around: around(&lines, at),
            has_twins,
            says,
        };
        entry.line_in(&lines_of(new))
    }

    #[test]
    fn a_line_is_known_by_its_text_and_its_neighbours() {
        let old = "a();\nleak(p);\nb();\nc();\nleak(p);\nd();\n";
        assert_eq!(
            line_after(
                old,
                2,
                "x();\r\ny();\r\nz();\r\na();\r\n\r\n  leak (p);\r\nb();\r\nc();\r\nleak(p);\r\nd();"
            ),
            Some(6)
        );
        assert_eq!(line_after(old, 2, "a();\nb();\nc();\nleak(p);\nd();\n"), None);
        assert_eq!(line_after(old, 1, "z();\na(1);\n"), None);
        assert_eq!(line_after(old, 1, "z();\ny();\na();\n"), Some(3));
    }
}
