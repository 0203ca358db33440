//! What SYCL's runtime prints: its refusals, and the trace of `SYCL_UR_TRACE`.

use std::sync::LazyLock;

use haloscope_base::offload::{Call, Fact};
use regex_lite::Regex;

const MARKS: [&str; 4] = ["   ---> ur", "   <--- ur", "<LOADER>[", "SYCL_UR_TRACE:"];
/// Words from the runtime's exceptions, which reach the output whether or not they are caught.
const NO_DEVICE: [&str; 2] = ["No device of requested type", "ONEAPI_DEVICE_SELECTOR"];
const NO_ESIMD: &str = "aspect ext_intel_esimd is not supported";

/// The arguments worth showing, and how.
static DETAILS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    [
        (r"\.(?:size|length) = (\d+)", "$1 bytes"),
        (r"\.pKernelName = \w+ \((\w+)\)", "$1"),
        (r"\.pGlobalWorkSize = \w+ \((\d+)\)", "$1 work-items in the first dimension"),
        (r"\.pOptions = \w+ \(([^)]+)\)", "$1"),
        (r"loaded adapter \w+ \(([^)]+)\)", "$1"),
    ]
    .map(|(pattern, shown)| (Regex::new(pattern).expect("it is valid"), shown))
    .into()
});

pub fn refusal(output: &str) -> Option<Fact> {
    let no_device = NO_DEVICE.iter().any(|it| output.contains(it)).then_some(Fact::NoDevice);
    output.contains(NO_ESIMD).then_some(Fact::NoEsimd).or(no_device)
}

#[derive(Default)]
pub struct Trace {
    /// It is about to name the device that it chose.
    is_choosing: bool,
}

impl Trace {
    /// With what the program itself wrote on the line, which is usually all or nothing.
    pub fn take<'a>(&mut self, line: &'a str) -> (&'a str, Option<Call>) {
        let Some(start) = MARKS.iter().find_map(|mark| line.find(mark)) else {
            return (line, None);
        };
        (&line[..start], self.call(line[start..].trim()))
    }

    fn call(&mut self, line: &str) -> Option<Call> {
        let detail = DETAILS.iter().find_map(|(pattern, shown)| {
            Some(shown.replace("$1", pattern.captures(line)?[1].trim()))
        });
        let done = |call: &str, detail| Call { call: call.into(), detail, failure: None };
        if let Some((call, rest)) = line.strip_prefix("<--- ").and_then(|rest| rest.split_once('('))
        {
            let (_, result) = rest.rsplit_once("-> UR_RESULT_")?;
            let result = result.trim_start_matches("ERROR_").trim_end_matches(';');
            let failure = (result != "SUCCESS").then(|| result.to_lowercase().replace('_', " "));
            return Some(Call { failure, ..done(call, detail.unwrap_or_default()) });
        }
        if line.contains("Selected device") {
            self.is_choosing = true;
        } else if let Some((_, name)) = line.split_once(" device: ").filter(|_| self.is_choosing) {
            self.is_choosing = false;
            return Some(done("chose device", name.into()));
        }
        detail.map(|adapter| done("loaded adapter", adapter))
    }
}
