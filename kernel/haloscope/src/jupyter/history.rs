//! The cells that this kernel has run, for `history_request`.

use serde_json::{Value, json};

/// History does not outlast a restart, so there is one session.
const SESSION: i64 = 1;
const LONGEST_RESULT: usize = 1000;

#[derive(Default)]
pub struct History(Vec<(String, Option<String>)>);

impl History {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, code: &str, result: Option<String>) {
        self.0.push((
            code.to_owned(),
            result.map(|text| text.chars().take(LONGEST_RESULT).collect()),
        ));
    }

    pub fn select(&self, request: &Value) -> Vec<Value> {
        let number = |name: &str| request[name].as_u64();
        let mut entries: Vec<_> = (1u64..).zip(&self.0).collect();
        match request["hist_access_type"].as_str() {
            Some("range") => {
                let ours = request["session"]
                    .as_i64()
                    .is_none_or(|session| session == 0 || session == SESSION);
                let lines = number("start").unwrap_or(0)
                    ..number("stop").filter(|&stop| stop > 0).unwrap_or(u64::MAX);
                entries.retain(|(line, _)| ours && lines.contains(line));
            }
            Some("search") => {
                let pattern = glob::Pattern::new(request["pattern"].as_str().unwrap_or("*"));
                let repeated = |line: u64, code: &str| {
                    self.0[line as usize..].iter().any(|(later, _)| later == code)
                };
                entries.retain(|(line, (code, _))| {
                    pattern.as_ref().is_ok_and(|pattern| pattern.matches(code))
                        && !(request["unique"] == true && repeated(*line, code))
                });
            }
            _ => {}
        }
        let skipped = number("n").map_or(0, |last| entries.len().saturating_sub(last as usize));
        let entry = |&(line, (code, result)): &(u64, &(String, Option<String>))| match request["output"]
            == true
        {
            true => json!([SESSION, line, [code, result]]),
            false => json!([SESSION, line, code]),
        };
        entries[skipped..].iter().map(entry).collect()
    }
}
