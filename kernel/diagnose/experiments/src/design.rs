//! Tells a difference that may be meant from one that cannot be.

use haloscope_flows::{Cause, Difference, Fault, Role, Sites};

use crate::account::Doubt;
use crate::source::{Sources, pattern};

const SAME_RANKS: &str =
    "a build that is right, on as many ranks (`--against`), or a rule (`%invariant`)";

/// Why a cause is not to be called a fault, if it is not.
pub fn excuse(cause: &Cause, sites: &Sites, sources: &mut Sources) -> Option<Doubt> {
    let why = match cause.fault {
        Fault::Sweep => {
            "a sweep gives each cell its neighbour's new value, as Gauss-Seidel does, so the result depends on the decomposition by design"
        }
        Fault::Unseen => {
            "the runs differ in a value that comes from a library, such as an input or a random number"
        }
        _ => match in_text(cause, sites, sources) {
            Some(why) => why,
            None if cause.is_certain() => return None,
            None => "only a printed number differs, and it may be meant to be one rank's own",
        },
    };
    Some(Doubt::new(why, SAME_RANKS))
}

fn in_text(cause: &Cause, sites: &Sites, sources: &mut Sources) -> Option<&'static str> {
    let is_computed = matches!(cause.fault, Fault::Hidden | Fault::Repeated);
    let is_local = |it: &&haloscope_flows::Suspect| {
        matches!(it.role, Role::Computes | Role::Stores)
            && it.weight > 0.7
            && cause.arrival.is_none()
    };
    let suspect = cause.suspects.iter().find(is_local)?;
    let place =
        sources.line(sites, suspect.site).or_else(|| sources.line(sites, suspect.caller))?;
    let file = sources.file(&place);
    let (statement, [ranks, sizes]) = (file.statement(place.line), file.ranks_and_sizes());
    let names = |found: Vec<String>, usual: &str| {
        format!(r"\b(?i:{usual}{})\b", String::from_iter(found.iter().map(|it| format!("|{it}"))))
    };
    let (rank, size) = (
        names(ranks, r"(my_?|mpi_?|world_?)?rank|my_?id"),
        names(sizes, r"n(um)?_?(procs|ranks|tasks)|(mpi|world|comm)_?size"),
    );
    let definitions = String::from_iter(
        file.definitions(place.line, &statement).lines.iter().map(|it| file.statement(it.0) + "\n"),
    );
    let conditions = String::from_iter(
        file.controls(place.line)
            .iter()
            .filter(|it| !it.1)
            .map(|it| file.statement(it.0))
            .chain([statement.clone()]),
    );
    let has = |text: &str, what: &str| pattern(what).is_match(text);

    let is_random = has(&format!("{statement}{definitions}"), r"(?i)rand|seed|rng|noise|lcg|erand");
    // The start of a rank's block is its number times a size.
    let is_offset = |text: &str| {
        has(text, &format!(r"{rank}\s*\)?\s*\*\s*\(?[A-Za-z_]|[A-Za-z_)]\s*\*\s*{rank}"))
    };
    let takes_rank = has(&statement, &rank)
        && !(is_offset(&statement) && cause.fault == Fault::Repeated)
        || cause.fault == Fault::Hidden
            && (has(&statement, &size)
                || has(&definitions, &rank) && !is_offset(&definitions)
                || has(&definitions, &format!(r"\*\s*{size}|{size}\s*\*")));
    let is_singled_out = has(
        &conditions,
        &format!(r"{size}\s*(==|>|!=|/=|<=)\s*1\b|{rank}\s*(==\s*[1-9]|%)|mod\({rank}"),
    );
    match is_computed {
        true if is_random => Some(
            "the ranks draw random numbers of their own, so the result depends on their number by design",
        ),
        true if takes_rank => Some(
            "a value is worked out from the rank or the number of ranks, so the result may depend on them by design",
        ),
        _ => is_singled_out.then_some(
            "a line is run only on some ranks, or some numbers of them, which may be by design",
        ),
    }
}

/// Whether a printed number is a time, or is worked out from one, by the words of the line that has made it.
pub fn is_timing(output: &Difference, sites: &Sites, sources: &mut Sources) -> bool {
    let mut statement =
        |site| sources.line(sites, site).map(|it| sources.file(&it).statement(it.line));
    let made = statement(output.origin)
        .filter(|it| !pattern("(?i)mpi_(all)?(gather|recv|bcast)").is_match(it));
    let words = pattern(r"(?i)time[rs]?(\b|_)|wall|elapsed|clock|profil|second|chrono|duration");
    made.or_else(|| statement(output.site)).is_some_and(|it| words.is_match(&it))
}
