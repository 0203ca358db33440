//! Takes secrets and personal paths out of what is passed on.

use std::path::Path;

use serde_json::Value;

pub const HIDDEN: &str = "[hidden]";

/// Replacements, the longest first.
#[derive(Clone, Default)]
pub struct Scrubber {
    texts: Vec<(String, String, Kind)>,
    /// Names and values, for JSON that has them apart.
    settings: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Anywhere,
    /// Matches whole names only.
    Whole,
}

impl Scrubber {
    pub fn secret(self, value: &str) -> Scrubber {
        self.with(value, HIDDEN, Kind::Anywhere)
    }

    /// Hides a value where it stands by itself.
    pub fn word(self, value: &str) -> Scrubber {
        self.with(value, HIDDEN, Kind::Whole)
    }

    /// Hides a variable's value where it stands beside its name.
    pub fn setting(mut self, name: &str, value: &str) -> Scrubber {
        self.settings.push((name.into(), value.into()));
        let forms = ["=?", " ?", "=\"?\"", "='?'", " = ?", ": ?"].map(|it| it.replace('?', value));
        let hidden = format!("{name}={HIDDEN}");
        forms
            .iter()
            .fold(self, |all, rest| all.with(&format!("{name}{rest}"), &hidden, Kind::Whole))
    }

    pub fn path(self, path: &Path, instead: &str) -> Scrubber {
        match path.parent() {
            Some(_) => self.with(&path.to_string_lossy(), instead, Kind::Whole),
            None => self,
        }
    }

    /// As [`Scrubber::path`]. One that ends in a slash, such as `~/`, is matched only with it.
    pub fn folder(self, path: &Path, instead: &str) -> Scrubber {
        match path.to_string_lossy() {
            text if text.ends_with('/') => self.with(&text, &format!("{instead}/"), Kind::Anywhere),
            _ => self.path(path, instead),
        }
    }

    fn with(mut self, text: &str, instead: &str, kind: Kind) -> Scrubber {
        // As it stands in a report's HTML, and as it is typed in a cell.
        for form in
            [text.into(), html_escape::encode_text(text).into_owned(), text.replace(' ', "\\ ")]
        {
            let known = self.texts.partition_point(|(text, ..)| text.len() >= form.len());
            if self.texts[..known].last().is_none_or(|(last, ..)| *last != form) {
                self.texts.insert(known, (form, instead.to_owned(), kind));
            }
        }
        self
    }

    pub fn text(&self, text: &str) -> String {
        let present = self.texts.iter().filter(|(needle, ..)| text.contains(needle));
        present.fold(text.to_owned(), |text, (needle, instead, kind)| {
            let in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
            let mut scrubbed = String::new();
            let mut copied = 0;
            for (at, _) in text.match_indices(needle) {
                let end = at + needle.len();
                // `-I/home/me` is a path; `src/home/me` is part of another.
                let word = text[..at].rsplit(|c| !in_name(c)).next().unwrap_or_default();
                let starts = word.is_empty() || word.starts_with('-');
                if *kind == Kind::Anywhere || (starts && !text[end..].starts_with(in_name)) {
                    scrubbed.extend([&text[copied..at], instead]);
                    copied = end;
                }
            }
            scrubbed + &text[copied..]
        })
    }

    pub fn json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Value::Object(fields) => {
                let scrubbed = |(name, field): (&String, &Value)| {
                    let is_set = self.settings.iter().any(|it| it.0 == *name && *field == it.1);
                    (self.text(name), if is_set { HIDDEN.into() } else { self.json(field) })
                };
                fields.iter().map(scrubbed).collect()
            }
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_go_whole_and_secrets_wherever_they_stand() {
        let scrubber = Scrubber::default()
            .path("/home/al".as_ref(), "~")
            .path("/home/al/my lab".as_ref(), ".")
            .secret("s&cret");
        let text = "/home/al/my\\ lab/a.c -I/home/al/inc /home/alice x/home/al Bearers&amp;cret";
        assert_eq!(scrubber.text(text), "./a.c -I~/inc /home/alice x/home/al Bearer[hidden]");
    }
}
