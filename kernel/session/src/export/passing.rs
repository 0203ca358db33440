//! What in a line of output is surely a time, an address or a host, and so differs from run to run.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

pub const NUMBER: &str = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?";

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid")
}

/// The first group of each is what passes.
static PATTERNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    let units = r"(?:[munµ]?s|secs?|(?:milli|micro|nano)?seconds?|[kmgt]i?b(?:ytes)?/s(?:ec)?|[kmgt]?flops?(?:/s)?)";
    let clocks = r"(?:elapsed(?: time)?|wall[ -]?(?:clock(?: time)?|time)|(?:run|cpu|execution) ?time|time taken|speed-?up|pid|lwp)";
    [
        // Linux gives stacks, heaps and libraries twelve digits. A shorter number may be a checksum.
        r"\b(0x(?:0000)?[1-7][0-9a-f]{11})\b",
        r"\b(?:at|address|pointer|ptr)[ :=]+(0x[0-9a-f]{5,})\b",
        r"\b(\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?)\b",
        r"\b(\d\d:[0-5]\d:[0-5]\d(?:\.\d+)?)\b",
        &format!(r"(?:^|[^\w.])({NUMBER} ?{units})(?:$|[^\w/^*=-])"),
        &format!(r"\b{clocks}(?: ?[(\[]{units}[)\]])?(?: is| was)?[ :=]*({NUMBER})"),
    ]
    .map(regex)
});
/// A simulation's own time is a result, unit or not.
static SIMULATED: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?:\bd?t|\b(?:sim\w*|physical|model|final|end) time|time[ _]?step|period)[ :=]*$")
});
static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"\w(?:[\w.-]*\w)?"));

/// In order, and apart.
pub fn find(text: &str, hosts: &[String]) -> Vec<Range<usize>> {
    let is_host =
        |word: &str| hosts.iter().any(|it| it == word || it.split('.').next() == Some(word));
    let hosts = NAME.find_iter(text).filter(|word| is_host(word.as_str()));
    let groups = PATTERNS.iter().flat_map(|it| it.captures_iter(text).filter_map(|it| it.get(1)));
    let mut found: Vec<_> = groups.chain(hosts).map(|it| it.range()).collect();
    found.retain(|range| !SIMULATED.is_match(&text[..range.start]));
    found.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    found.dedup_by(|next, last| next.start < last.end);
    found
}
