//! Reports of the sanitizers that are compiled into a program, from its standard error.

use haloscope_base::whose::is_user_source;
use haloscope_base::{Finding, Location};

use super::find;

const MOST_LINES: usize = 1000;

#[derive(Default)]
pub struct Reports {
    /// The report that is being printed.
    open: Option<Vec<String>>,
}

impl Reports {
    /// Returns what this line completes.
    pub fn take(&mut self, line: &str) -> Vec<Finding> {
        if self.open.is_none() && !line.contains("Sanitizer") && !line.contains("runtime error") {
            return Vec::new();
        }
        if find!(r"==ERROR: (Address|Leak)Sanitizer", line).is_some() {
            self.open = Some(Vec::new());
        }
        let Some(report) = &mut self.open else { return Vec::from_iter(undefined(line)) };
        report.extend((report.len() < MOST_LINES).then(|| line.to_owned()));
        let Some(report) = self.open.take_if(|_| line.starts_with("SUMMARY: ")) else {
            return Vec::new();
        };
        let paragraphs = report.split(|line| line.trim().is_empty());
        match report[0].contains("LeakSanitizer") {
            true => paragraphs.filter_map(leak).collect(),
            false => vec![bad_access(&report, line)],
        }
    }
}

fn frame(line: &str) -> Option<Location> {
    let frame = find!(r"^ +#\d+ 0x\w+ in \S+(?:.*\))?(?: const)? (.+?):(\d+)(?::\d+)?$", line)?;
    is_user_source(&frame[1])
        .then_some(Location { file: frame[1].into(), line: frame[2].parse().ok()? })
}

/// The user's line in the stack that follows the line with this text.
fn place_after(report: &[String], heading: &str) -> Option<Location> {
    let stack = report.iter().skip_while(|line| !line.contains(heading));
    stack.take_while(|line| !line.trim().is_empty()).find_map(|line| frame(line))
}

fn bad_access(report: &[String], summary: &str) -> Finding {
    let kind = summary.split(' ').nth(2).unwrap_or("error");
    let code = match kind {
        "heap-buffer-overflow" => "heap.overflow",
        "heap-use-after-free" => "heap.use-after-free",
        "double-free" => "heap.double-free",
        "bad-free" => "heap.invalid-free",
        _ => "sanitizer.address",
    };
    let access = report.iter().find_map(|line| find!(r"^(READ|WRITE) of size (\d+)", line));
    let access = access.map(|it| format!(": a {} of {} bytes", it[1].to_lowercase(), &it[2]));
    let beside = report.iter().find_map(|line| find!(r"is located (\d+ bytes? .*?) [\[(]", line));
    let variable = report.iter().find_map(|line| find!(r"\) ('.*?').* <== Memory access", line));
    let place = beside
        .map(|it| format!("It is {}.", it[1].split(" defined in").next().unwrap_or_default()));
    let place = place.or(variable.map(|it| format!("It is beside the variable {}.", &it[1])));
    Finding::error(code, format!("AddressSanitizer found a {kind}{}.", access.unwrap_or_default()))
        .because(place.unwrap_or_default())
        .at(place_after(report, "ERROR"))
        .see("allocated here", place_after(report, "allocated by"))
        .see("freed here", place_after(report, "freed by"))
        .with("checker", "AddressSanitizer")
}

fn leak(paragraph: &[String]) -> Option<Finding> {
    let leak = find!(r"^Direct leak of (\d+) byte\(s\) in (\d+)", paragraph.first()?)?;
    let symptom =
        format!("{} bytes, allocated here in {} blocks, were never freed.", &leak[1], &leak[2]);
    let finding = Finding::warning("heap.leak", symptom.replace(" 1 blocks", " 1 block"));
    Some(finding.at(place_after(paragraph, "Direct")).with("checker", "LeakSanitizer"))
}

fn undefined(line: &str) -> Option<Finding> {
    let found = find!(r"^(.+?):(\d+):\d+: runtime error: (.*)", line)?;
    let place = Location { file: found[1].into(), line: found[2].parse().ok()? };
    let symptom = format!("The behaviour is undefined: {}.", found[3].trim_end_matches('.'));
    Some(Finding::error("sanitizer.undefined", symptom).at(place).with("checker", "UBSan"))
}
