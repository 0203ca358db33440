//! Takes secrets and personal paths out of what is passed on.

use std::path::Path;

use serde_json::Value;

/// Replacements, the longest first.
#[derive(Clone, Default)]
pub struct Scrubber(Vec<(String, String, Kind)>);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Secret,
    /// Matches whole names only.
    Path,
}

impl Scrubber {
    pub fn secret(self, value: &str) -> Scrubber {
        self.with(value, "[hidden]", Kind::Secret)
    }

    pub fn path(self, path: &Path, instead: &str) -> Scrubber {
        if path.parent().is_none() {
            self
        } else {
            self.with(&path.to_string_lossy(), instead, Kind::Path)
        }
    }

    fn with(mut self, text: &str, instead: &str, kind: Kind) -> Scrubber {
        // As it stands in a report's HTML, and as it is typed in a cell.
        for form in
            [text.into(), html_escape::encode_text(text).into_owned(), text.replace(' ', "\\ ")]
        {
            self.0.push((form, instead.to_owned(), kind));
        }
        self.0.sort_by_key(|(text, ..)| std::cmp::Reverse(text.len()));
        self.0.dedup();
        self
    }

    pub fn text(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (needle, instead, kind)| {
            let in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
            let mut scrubbed = String::new();
            let mut copied = 0;
            for (at, _) in text.match_indices(needle) {
                let end = at + needle.len();
                // `-I/home/me` is a path; `src/home/me` is part of another.
                let word = text[..at].rsplit(|c| !in_name(c)).next().unwrap_or_default();
                let starts = word.is_empty() || word.starts_with('-');
                if *kind == Kind::Secret || (starts && !text[end..].starts_with(in_name)) {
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
                fields.iter().map(|(name, field)| (self.text(name), self.json(field))).collect()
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
