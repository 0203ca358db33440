//! Reads compute-sanitizer's text, which unlike its XML can be read while the program runs.

use haloscope_base::Location;
use haloscope_base::whose::is_user_source;

use crate::logs::find;

pub const KILLED: &str = "process didn't terminate successfully";
const PREFIX: &str = "=========";

/// A headline, with the indented lines that follow it.
#[derive(Debug, Default)]
pub struct Record {
    pub headline: String,
    pub body: String,
}

#[derive(Debug, Default)]
pub struct Reader {
    open: Option<Record>,
}

impl Reader {
    /// Takes whole lines, and returns the records that they complete.
    pub fn take(&mut self, lines: &str) -> Vec<Record> {
        let mut complete = Vec::new();
        for line in lines.lines().filter_map(|line| line.strip_prefix(PREFIX)) {
            if let (true, Some(record)) = (line.starts_with("  "), &mut self.open) {
                record.body.extend([line.trim(), "\n"]);
                continue;
            }
            complete.extend(self.open.take());
            let record = Record { headline: line.trim().into(), body: String::new() };
            match record.headline.as_str() {
                "" => {}
                last if last.contains("SUMMARY:") => complete.push(record),
                _ => self.open = Some(record),
            }
        }
        complete
    }
}

#[derive(Clone, Debug)]
pub struct Frame {
    /// Without its result and its parameters.
    pub function: String,
    /// Where that is in the user's code.
    pub location: Option<Location>,
}

impl Frame {
    /// From text such as `void fill<int>(T1 *, int)+0x2c0 in /home/a.cu:18`.
    pub fn parse(text: &str) -> Frame {
        let place = find!(r" in (.+):(\d+)(?: \[0x\w+\])?$", text);
        let location = place.as_ref().and_then(|place| {
            let is_toolkits = find!(r"/targets/[\w-]+/include/", &place[1]).is_some();
            (is_user_source(&place[1]) && !is_toolkits)
                .then(|| Location { file: place[1].into(), line: count(&place[2]) as u32 })
        });
        let signature = &text[..place.map_or(text.len(), |it| text.len() - it[0].len())];
        let signature = signature.split("+0x").next().unwrap_or_default();
        // The parameters are the last brackets; a lambda among template arguments has some too.
        let mut depth = 0;
        let parameters = signature.rfind(|character| {
            depth += i32::from(character == ')') - i32::from(character == '(');
            character == '(' && depth == 0
        });
        let name = &signature[..parameters.unwrap_or(signature.len())];
        Frame { function: name.trim_start_matches("void ").into(), location }
    }
}

impl Record {
    fn frames(&self, labels: &[&str]) -> Vec<Frame> {
        let labelled = |line| labels.iter().find_map(|label| str::strip_prefix(line, label));
        self.body.lines().filter_map(labelled).map(Frame::parse).collect()
    }

    /// Innermost first, so the kernel is last.
    pub fn device_frames(&self) -> Vec<Frame> {
        self.frames(&["at ", "Device Frame: "])
    }

    pub fn host_frames(&self) -> Vec<Frame> {
        self.frames(&["Host Frame: "])
    }
}

/// A number with whatever separates thousands in the user's locale.
pub fn count(text: &str) -> u64 {
    text.matches(char::is_numeric).collect::<String>().parse().unwrap_or_default()
}

pub fn address(hexadecimal: &str) -> i64 {
    i64::from_str_radix(hexadecimal, 16).unwrap_or_default()
}

/// The three numbers after `label`, as in `thread (4,0,0)`.
pub fn indices(label: &str, text: &str) -> Option<[u64; 3]> {
    let text = text.to_lowercase();
    let triple = find!(r"^ \((\d+),(\d+),(\d+)\)", text.split_once(label)?.1)?;
    Some([1, 2, 3].map(|group| count(&triple[group])))
}
