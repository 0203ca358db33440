//! Keeps the values of variables out of the record of the cells.
//!
//! Nothing that the kernel inherited is recorded unless it is known to be harmless, and nothing at
//! all whose name suggests a secret.

use std::collections::BTreeSet;
use std::path::Path;

use haloscope_host::secrets::{is_harmless, is_secret};
use haloscope_host::{Environment, Host};

use super::scrub::Scrubber;

/// A shorter value would match innocent text.
const SHORTEST: usize = 5;

#[derive(Default)]
pub struct Private {
    /// Names and values; a name may have had several.
    variables: BTreeSet<(String, String)>,
    inherited: BTreeSet<String>,
}

/// What a program could well print for reasons of its own: a word or a number.
fn is_ordinary(value: &str) -> bool {
    value.len() < SHORTEST
        || value.chars().all(|it| it.is_ascii_digit() || "+-.eE:".contains(it))
        || (value.len() < 16 && value.chars().skip(1).all(|it| it.is_lowercase()))
        || (value.len() < 16 && value.chars().all(|it| it.is_uppercase()))
}

impl Private {
    pub fn inheriting(environment: &Environment) -> Private {
        let mut variables = BTreeSet::from_iter(environment.clone());
        variables.retain(|(name, value)| !is_harmless(name) && !value.is_empty());
        Private { inherited: variables.iter().map(|(name, _)| name.clone()).collect(), variables }
    }

    /// Takes in the secrets that cells and modules have set.
    pub fn note(&mut self, environment: &Environment) {
        let set = environment.iter().filter(|(name, value)| is_secret(name) && !value.is_empty());
        self.variables.extend(set.map(|(name, value)| (name.clone(), value.clone())));
    }

    /// Values that can only be there as the secrets that they are.
    fn unmistakable(&self) -> impl Iterator<Item = &(String, String)> {
        let is_file = |value: &str| value.starts_with('/') && Path::new(value).exists();
        let all = self.variables.iter();
        all.filter(move |(name, value)| is_secret(name) && !is_ordinary(value) && !is_file(value))
    }

    /// The name of a secret whose value is in a file.
    pub fn secret_in(&self, content: &[u8]) -> Option<&str> {
        let text = String::from_utf8_lossy(content);
        self.unmistakable().find(|(_, value)| text.contains(value)).map(|(name, _)| name.as_str())
    }

    /// The inherited variables that some code may read, and that a replay will lack.
    pub fn read_by<'a>(&'a self, code: &'a str) -> impl Iterator<Item = &'a String> {
        let forms =
            |name: &str| ["\"?\"", "'?'", "$?", "${?", "$(?)"].map(|it| it.replace('?', name));
        let names = self.inherited.iter().filter(|name| name.len() > 1);
        names.filter(move |name| forms(name).iter().any(|form| code.contains(form)))
    }

    /// For what the user typed.
    pub fn for_code(&self) -> Scrubber {
        let secrets = self.variables.iter().filter(|(name, _)| is_secret(name));
        let named =
            secrets.fold(Scrubber::default(), |all, (name, value)| all.setting(name, value));
        self.unmistakable().fold(named, |all, (_, value)| all.secret(value))
    }

    /// For what `code` has printed. A value that `is_public` is in the export anyway.
    pub fn for_outputs(
        &self,
        code: &str,
        host: &Host,
        is_public: impl Fn(&str) -> bool,
    ) -> Scrubber {
        let places = [host.directory.to_str(), host.variable("HOME")];
        self.variables.iter().fold(self.for_code(), |all, (name, value)| {
            let all = all.setting(name, value);
            let is_asked_for = name.len() > 1 && code.contains(name.as_str());
            let stands_out = !is_ordinary(value) || (is_secret(name) && value.len() >= SHORTEST);
            // Paths are made relative later, and must be whole for that.
            let is_place = places.iter().flatten().any(|place| place.contains(value.as_str()))
                || (value.starts_with('/') && Path::new(value).exists());
            match (stands_out || is_asked_for) && !is_place && !is_public(value) {
                true => all.word(value),
                false => all,
            }
        })
    }
}
