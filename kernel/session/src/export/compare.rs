//! Whether two runs of a cell gave the same results.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use haloscope_base::RankSet;
use haloscope_report::JSON_TYPE;
use regex_lite::Regex;
use serde_json::Value;

use super::passing;
use super::scrub::HIDDEN;
use crate::notebook::joined;

/// Reports that describe the machine or the moment.
const CIRCUMSTANTIAL_KINDS: [&str; 12] = [
    "alloc", "queues", "cd", "devices", "env", "export", "help", "jobs", "lab", "loops", "pwd",
    "release",
];
const CIRCUMSTANTIAL_FIELDS: [&str; 11] = [
    "address", "backup", "device", "elapsed", "host", "pid", "seconds", "timings", "programs",
    "waits", "record",
];
/// Sentences name the device, and a later release may word them better.
const WORDING_FIELDS: [&str; 3] = ["message", "symptom", "label"];
/// The rest of a deadlock tells which sends had got through, and that is a matter of timing.
const DEADLOCK_FIELDS: [&str; 6] = ["code", "severity", "ranks", "file", "line", "nearest_miss"];
const MOST_DIFFERENCES: usize = 5;

/// Their keys are the program's own names, such as `device_sum`.
const OWN_NAMES: &str = "values";

static NUMBERS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(passing::NUMBER).expect("the pattern is valid"));

pub struct Comparer {
    pub relative: f64,
    pub absolute: f64,
    pub hosts: Vec<String>,
    /// Whether wording counts too.
    pub same_environment: bool,
    /// The differences that were let pass, each as "recorded, now replayed".
    pub ignored: RefCell<Vec<String>>,
}

impl Comparer {
    /// Each difference as "what: recorded, but replayed".
    pub fn cell(&self, recorded: &[Value], replayed: &[Value]) -> Vec<String> {
        let error = |outputs: &[Value]| {
            outputs
                .iter()
                .find(|output| output["output_type"] == "error")
                .map(|error| joined(&error["evalue"]))
        };
        match (error(recorded), error(replayed)) {
            (None, Some(error)) => {
                return vec![format!("the cell succeeded, but now fails: {error}")];
            }
            (Some(error), None) => {
                return vec![format!("the cell failed ({error}), but now succeeds")];
            }
            _ => {}
        }
        let mut differences = Vec::new();
        let (before, now) = (reports(recorded), reports(replayed));
        if before.len() != now.len() {
            differences.push(format!(
                "the cell gave {} reports, but now {}",
                before.len(),
                now.len()
            ));
        }
        for (before, now) in before.iter().zip(&now) {
            self.value(
                &format!("%{}", before["kind"].as_str().unwrap_or_default()),
                before,
                now,
                &mut differences,
            );
        }
        let (before, now) = (printed(recorded), printed(replayed));
        let ranks: std::collections::BTreeSet<_> = before.keys().chain(now.keys()).collect();
        for rank in ranks {
            let [before, now] =
                [&before, &now].map(|lines| lines.get(rank).map(Vec::as_slice).unwrap_or_default());
            let differs = |&line: &usize| {
                !before
                    .get(line)
                    .zip(now.get(line))
                    .is_some_and(|(before, now)| self.same_text(before, now))
            };
            if let Some(line) = (0..before.len().max(now.len())).find(differs) {
                let who = rank.map(|rank| format!("rank {rank}'s ")).unwrap_or_default();
                let [before, now] = [before, now].map(|lines| {
                    lines.get(line).map_or("nothing".into(), |text| format!("{text:?}"))
                });
                differences
                    .push(format!("{who}output, line {}: {before}, but now {now}", line + 1));
            }
        }
        differences.truncate(MOST_DIFFERENCES);
        differences
    }

    /// Fields that only the replay has are a later release's additions.
    fn value(&self, path: &str, before: &Value, now: &Value, differences: &mut Vec<String>) {
        let same = match (before, now) {
            (Value::Object(fields), Value::Object(_)) => {
                let is_own = path.ends_with(OWN_NAMES);
                for (name, field) in fields.iter().filter(|it| is_own || self.counts(it.0)) {
                    self.value(&format!("{path}.{name}"), field, &now[name], differences);
                }
                true
            }
            (Value::Array(before), Value::Array(now)) if before.len() == now.len() => {
                for (index, (before, now)) in before.iter().zip(now).enumerate() {
                    self.value(&format!("{path}[{index}]"), before, now, differences);
                }
                true
            }
            (Value::String(before), Value::String(now)) => self.same_text(before, now),
            (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
                self.close(one.as_f64(), other.as_f64())
            }
            _ => before == now,
        };
        if !same {
            differences.push(format!(
                "{path}: {:.200}, but now {:.200}",
                brief(before),
                brief(now)
            ));
        }
    }

    fn counts(&self, field: &str) -> bool {
        let circumstantial = field.split('_').any(|part| CIRCUMSTANTIAL_FIELDS.contains(&part));
        !circumstantial && (self.same_environment || !WORDING_FIELDS.contains(&field))
    }

    fn close(&self, one: Option<f64>, other: Option<f64>) -> bool {
        one.zip(other).is_some_and(|(one, other)| {
            one == other
                || (one - other).abs() <= self.absolute + self.relative * one.abs().max(other.abs())
        })
    }

    fn same_text(&self, before: &str, now: &str) -> bool {
        if self.same_results(before, now) {
            return true;
        }
        let [masked, masked_now] = [before, now].map(|text| {
            let mut text = text.to_owned();
            let found = passing::find(&text, &self.hosts);
            found.into_iter().rev().for_each(|range| text.replace_range(range, "#"));
            text
        });
        // What the export has hidden may have been anything.
        let parts: Vec<_> = masked.split(HIDDEN).map(regex_lite::escape).collect();
        let fits = || {
            Regex::new(&format!("^{}$", parts.join(".*"))).is_ok_and(|it| it.is_match(&masked_now))
        };
        let same = self.same_results(&masked, &masked_now) || (parts.len() > 1 && fits());
        self.ignored
            .borrow_mut()
            .extend(same.then(|| format!("\"{before:.100}\", now \"{now:.100}\"")));
        same
    }

    fn same_results(&self, before: &str, now: &str) -> bool {
        let words =
            |text: &str| NUMBERS.replace_all(text, "#").split_whitespace().collect::<String>();
        let mut pairs = NUMBERS
            .find_iter(before)
            .zip(NUMBERS.find_iter(now))
            .map(|(one, other)| [one.as_str(), other.as_str()]);
        let agree = |pair: [&str; 2]| match pair.map(|text| text.parse::<i128>()) {
            // A count is right or wrong.
            [Ok(one), Ok(other)] => one == other,
            _ => {
                let [one, other] = pair.map(|text| text.replace(['d', 'D'], "e").parse().ok());
                self.close(one, other)
            }
        };
        words(before) == words(now) && pairs.all(agree)
    }
}

/// A list of findings is best told by its codes.
fn brief(value: &Value) -> String {
    let codes: Option<Vec<_>> =
        value.as_array().and_then(|items| items.iter().map(|item| item["code"].as_str()).collect());
    codes.map_or_else(|| value.to_string(), |codes| format!("[{}]", codes.join(", ")))
}

fn reports(outputs: &[Value]) -> Vec<Value> {
    let mut reports: Vec<_> =
        outputs.iter().map(|output| output["data"][JSON_TYPE].clone()).collect();
    reports.retain(|report| {
        report["kind"].as_str().is_some_and(|kind| !CIRCUMSTANTIAL_KINDS.contains(&kind))
    });
    for findings in reports.iter_mut().filter_map(|report| report["findings"].as_array_mut()) {
        // Warnings depend on the compiler's version.
        findings.retain(|finding| {
            finding["code"] != "build.diagnostic" || finding["severity"] == "error"
        });
        for finding in findings.iter_mut().filter(|finding| finding["code"] == "mpi.deadlock") {
            finding.as_object_mut().into_iter().for_each(|fields| {
                fields.retain(|name, _| DEADLOCK_FIELDS.contains(&name.as_str()))
            });
        }
    }
    reports
}

/// Standard output by rank, since timing decides how the ranks' lines mix. `None` is a shell's or Rust's.
fn printed(outputs: &[Value]) -> BTreeMap<Option<u32>, Vec<String>> {
    let text_of = |output: &Value| match &output["data"] {
        Value::Null if output["name"] == "stdout" => joined(&output["text"]),
        data if output["output_type"] == "execute_result" && data[JSON_TYPE].is_null() => {
            joined(&data["text/plain"]) + "\n"
        }
        _ => String::new(),
    };
    let mut lines: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for line in outputs.iter().map(text_of).collect::<String>().lines() {
        let marked = line.strip_prefix('[').and_then(|rest| rest.split_once("] "));
        match marked.and_then(|(ranks, text)| Some((ranks.parse::<RankSet>().ok()?, text))) {
            Some((ranks, text)) => ranks
                .iter()
                .for_each(|rank| lines.entry(Some(rank)).or_default().push(text.to_owned())),
            None => lines.entry(None).or_default().push(line.to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn comparer() -> Comparer {
        Comparer {
            relative: 1e-6,
            absolute: 0.0,
            hosts: vec!["node1.site".into(), "laptop".into()],
            same_environment: true,
            ignored: Default::default(),
        }
    }

    #[test]
    fn times_addresses_and_hosts_do_not_count_but_results_do() {
        let same = |before, now| comparer().same_text(before, now);
        assert!(same(
            "on node1: p=0x7ffc12345678 elapsed 3.1, 12 ms",
            "on laptop: p=0x55aa00000000 elapsed 40, 7.5 ms"
        ));
        assert!(same("Wall clock   0.25", "Wall clock   3.5E-2"));
        assert!(same("user [hidden], 3 GB/s", "user bob, 2.5 GB/s"));
        let results =
            ["wall shear stress = ", "process sum = ", "clock drift ", "checksum 0xdeadbee"];
        for result in results.into_iter().chain(["step took ", "total time: ", "runtime error "]) {
            assert!(
                !comparer().same_text(&format!("{result}1"), &format!("{result}9")),
                "{result}"
            );
        }
        assert!(!same("dt = 0.1 s", "dt = 0.2 s"));
        assert!(!same("viscosity 3 s/m", "viscosity 4 s/m"));
        assert!(same("mass 0.12000000D+02", "mass  12.0000001"));
        assert!(!same("mass 12.0", "mass 12.001"));
        assert!(!same("12345678 steps", "12345679 steps"));
        assert!(!same("time 3.0 mass 12.0", "time 3.0 mass NaN"));
    }

    #[test]
    fn how_ranks_mix_does_not_count() {
        let stdout =
            |text: &str| [json!({"output_type": "stream", "name": "stdout", "text": text})];
        assert_eq!(
            comparer().cell(&stdout("[0-1] a\n[1] b\n"), &stdout("[1] a\n[1] b\n[0] a\n")),
            [""; 0]
        );
        assert_eq!(
            comparer().cell(&stdout("[0-1] a\n"), &stdout("[0] a\n")),
            [r#"rank 1's output, line 1: "a", but now nothing"#]
        );
    }

    #[test]
    fn fuzz_printed_results() {
        let samples = ["on node1: p=0x7ffc1234 took 3.1, 12 ms", "mass 0.12000000D+02 -7"];
        haloscope_fuzz::text(&samples, |text| {
            samples.map(|sample| comparer().same_text(sample, text))
        });
    }
}
