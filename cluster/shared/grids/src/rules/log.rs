//! Rules over a program's log. Each line that matches a pattern is a pass.

use regex_lite::Regex;

use super::{Question, Rule, Verdict, judge};
use crate::expression::{Expr, Reduction, fortran_number};
use crate::{Region, Summary};

const LONGEST_NUMBER: usize = 64;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LogError {
    #[error("the pattern is not a regular expression: {0}")]
    Pattern(String),
    #[error("no line matches `{0}`, so nothing could be checked")]
    NoMatch(String),
    #[error("`{0}` is neither a column, such as $2, nor a named group of the pattern")]
    Unknown(String),
    #[error("line {line} has no {column}; its columns are: {columns}")]
    Missing { line: usize, column: String, columns: String },
    #[error("{column} of line {line} is `{text}`, which is not a number")]
    NotANumber { line: usize, column: String, text: String },
    #[error(
        "line {line} has `{text}`, which may be one number or two. Have the program print decimal points, or mark the number with a named group in the pattern"
    )]
    DecimalComma { line: usize, text: String },
    #[error(
        "line {line} has {found} numbers where most have {usual}, so its columns may have shifted. Leave it out with --match, or mark the number with a named group in the pattern"
    )]
    Short { line: usize, found: usize, usual: usize },
}

/// The lines of a log that match a pattern.
pub struct Log {
    pattern: Regex,
    /// With their numbers, from 1. Never empty.
    lines: Vec<(usize, String)>,
    /// How many numbers most of them have.
    usual: usize,
}

/// Empty fields and Fortran's stars stand for numbers.
fn numbers_in(line: &str) -> usize {
    let is_number = |it: &&str| {
        it.is_empty() || it.starts_with("**") || fortran_number(it.trim_end_matches(':')).is_some()
    };
    columns(line).into_iter().filter(is_number).count()
}

/// Splits at spaces, commas and equals signs, and between numbers that Fortran has run together.
/// An empty field between commas is a column.
fn columns(line: &str) -> Vec<&str> {
    let mut columns = Vec::new();
    let mut fields = line.split([',', ';']).peekable();
    while let Some(field) = fields.next() {
        match field.trim() {
            "" => columns.extend(fields.peek().map(|_| "")),
            _ => add_words(field, &mut columns),
        }
    }
    columns
}

fn add_words<'a>(field: &'a str, columns: &mut Vec<&'a str>) {
    for mut word in field.split(|c: char| c.is_whitespace() || c == '=') {
        while word.len() > LONGEST_NUMBER || fortran_number(word).is_none() {
            let splits = |&(at, _): &(usize, &str)| {
                let is_real = |text: &str| text.contains('.') && fortran_number(text).is_some();
                let next = word[at + 1..].split(['e', 'E', 'd', 'D', '-']).next();
                is_real(&word[..at]) && next.is_some_and(is_real)
            };
            // A number has at most two minus signs of its own.
            let Some((at, _)) = word.match_indices('-').take(3).find(splits) else { break };
            columns.push(&word[..at]);
            word = &word[at..];
        }
        columns.extend((!word.is_empty()).then_some(word));
    }
}

/// A word such as `2,5` among the first `count` columns, unless commas alone part the line.
fn decimal_comma(line: &str, count: usize) -> Option<&str> {
    let is_doubtful = |word: &str| {
        word.split_once(',').is_some_and(|(whole, fraction)| {
            fraction.starts_with(|c: char| c.is_ascii_digit())
                && fortran_number(&format!("{whole}.{fraction}")).is_some()
        })
    };
    let mut seen = 0;
    let words = line.split(|c: char| c.is_whitespace() || ";=".contains(c));
    let mut first = words.take_while(|word| {
        let before = seen;
        seen += columns(word).len();
        before < count
    });
    first.find(|word| is_doubtful(word) && *word != line.trim())
}

impl Log {
    pub fn new(text: &str, pattern: &str) -> Result<Log, LogError> {
        let regex = Regex::new(pattern).map_err(|error| LogError::Pattern(error.to_string()))?;
        let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        // A progress line is written again and again, behind a carriage return.
        let numbered = numbered.flat_map(|(n, line)| line.split('\r').map(move |part| (n, part)));
        let matching = numbered.filter(|(_, line)| !line.trim().is_empty() && regex.is_match(line));
        let lines: Vec<_> = matching.map(|(number, line)| (number, line.to_owned())).collect();
        if lines.is_empty() {
            return Err(LogError::NoMatch(pattern.to_owned()));
        }
        let mut counts: Vec<_> = lines.iter().map(|(_, line)| numbers_in(line)).collect();
        let middle = counts.len() / 2;
        let usual = *counts.select_nth_unstable(middle).1;
        Ok(Log { pattern: regex, lines, usual })
    }

    pub fn passes(&self) -> usize {
        self.lines.len()
    }

    /// The number and the text of the line of a pass, counted from 0.
    pub fn line(&self, pass: usize) -> (usize, &str) {
        (self.lines[pass].0, &self.lines[pass].1)
    }

    fn value(&self, pass: usize, column: &str) -> Result<f64, LogError> {
        let (line, whole) = self.line(pass);
        let text = match column.strip_prefix('$').map(str::parse::<usize>) {
            Some(Ok(number @ 1..)) => match decimal_comma(whole, number) {
                Some(text) => return Err(LogError::DecimalComma { line, text: text.into() }),
                None => {
                    let (text, found) =
                        (columns(whole).get(number - 1).copied(), numbers_in(whole));
                    // Between spaces or tabs, an empty field leaves no trace but the count.
                    if found < self.usual && text.is_some_and(|it| fortran_number(it).is_some()) {
                        return Err(LogError::Short { line, found, usual: self.usual });
                    }
                    text
                }
            },
            _ if self.pattern.capture_names().any(|name| name == Some(column)) => {
                let found = self.pattern.captures(whole).and_then(|groups| groups.name(column));
                found.map(|group| group.as_str().trim())
            }
            _ => return Err(LogError::Unknown(column.to_owned())),
        };
        let column = || column.to_owned();
        match text {
            // Fortran fills a field with stars when the number does not fit.
            Some(text) if text.starts_with("**") => Ok(f64::NAN),
            Some(text) => fortran_number(text.trim_end_matches(':'))
                .ok_or_else(|| LogError::NotANumber { line, column: column(), text: text.into() }),
            None => Err(LogError::Missing {
                line,
                column: column(),
                columns: columns(whole).join(" | "),
            }),
        }
    }

    fn summarise(&self, question: &Question, passes: Region) -> Result<Summary, LogError> {
        let passes = question.cell.map_or(passes, Region::cell);
        let mut read = Vec::new();
        for column in question.expr.operands() {
            let values = passes.along(0).map(|pass| self.value(pass as usize, column));
            read.push((column, values.collect::<Result<Vec<f64>, _>>()?));
        }
        let column = |wanted: &str| {
            &read.iter().find(|(name, _)| *name == wanted).expect("every column is read").1[..]
        };
        let mut summary = Summary::default();
        summary.add(0, &passes, &question.expr.evaluate(&passes, &column));
        Ok(summary)
    }

    /// `expr` with `first` and `last`, and then all other reductions over the lines, worked out.
    fn reduced(&self, expr: &Expr) -> Result<Expr, LogError> {
        let mut expr = expr.clone();
        let mut failure = Ok(());
        expr.replace(&mut |part| {
            let Expr::Reduce(reduction, of) = part else { return None };
            let value = self.reduce(*reduction, of).map_err(|error| failure = Err(error));
            Some(Expr::Number(value.unwrap_or(f64::NAN)))
        });
        failure.map(|()| expr)
    }

    fn reduce(&self, reduction: Reduction, of: &Expr) -> Result<f64, LogError> {
        let all = 0..self.passes() as i64;
        let (reduction, passes) = match reduction {
            Reduction::First => (Reduction::Sum, 0..1),
            Reduction::Last => (Reduction::Sum, all.end - 1..all.end),
            other => (other, all),
        };
        let quantity = Expr::Reduce(reduction, self.reduced(of)?.into());
        let within = super::CONSERVED_WITHIN;
        let rule =
            Rule { name: String::new(), claim: super::Claim::Conserved { quantity, within } };
        Ok(self.judge(&rule, None, Region::cell([0; 3]).with(0, passes))?.value)
    }

    fn judge(&self, rule: &Rule, first: Option<f64>, passes: Region) -> Result<Verdict, LogError> {
        let ask = |all: &[Question]| all.iter().map(|one| self.summarise(one, passes)).collect();
        Ok(judge(&[(rule, first)], ask)?.remove(0))
    }

    /// A verdict for each pass, or just one if the rule is about the log as a whole.
    pub fn verdicts(&self, rule: &Rule) -> Result<Vec<Verdict>, LogError> {
        let mut rule = rule.clone();
        for expr in rule.claim.expressions_mut() {
            *expr = self.reduced(expr)?;
        }
        let whole = rule.claim.expressions().iter().all(|expr| expr.constant().is_some());
        let mut verdicts: Vec<Verdict> = Vec::new();
        for pass in 0..if whole { 1 } else { self.passes() as i64 } {
            let first = verdicts.first().map(|verdict| verdict.value);
            let verdict = self.judge(&rule, first, Region::cell([pass, 0, 0]))?;
            verdicts.push(Verdict { cells: None, witness: None, ..verdict });
        }
        Ok(verdicts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\u{feff}step: 0 0.2000E+02 1.0D+00\r\nnoise\r\n\
                       step: 10\t0.2000E+02-0.1000-100\r\nstep: 20 0.2001E+02 ******\r\n";

    fn holds(pattern: &str, rule: &str) -> Result<Vec<bool>, LogError> {
        let verdicts = Log::new(LOG, pattern)?.verdicts(&rule.parse().unwrap())?;
        Ok(verdicts.iter().map(|verdict| verdict.holds).collect())
    }

    #[test]
    fn each_matching_line_is_a_pass() {
        assert_eq!(holds("^step:", "$3 == 20 within 1e-9").unwrap(), [true, true, false]);
        assert_eq!(holds("^step:", "conserved $3 within 1e-3").unwrap(), [true; 3]);
        assert_eq!(holds("^step:", "$4 == -1e-101").unwrap(), [false, true, false]);
        assert_eq!(holds("^step:", "finite $4").unwrap(), [true, true, false]);
        assert_eq!(holds(r"step: (?<n>\d+)", "n > first(n)").unwrap(), [false, true, true]);
    }

    #[test]
    fn reductions_run_over_the_lines() {
        assert_eq!(holds("step", "last($2) == 20 && count(1) == 3").unwrap(), [true]);
        assert_eq!(holds("step", "max($2 - mean($2)) == 11").unwrap(), [false]);
    }

    #[test]
    fn a_check_that_cannot_be_made_is_an_error() {
        let why = |pattern, rule| holds(pattern, rule).unwrap_err().to_string();
        assert!(why("stop", "$2 > 0").starts_with("no line matches"));
        assert!(why("(", "$2 > 0").contains("not a regular expression"));
        assert!(why("step", "mass > 0").contains("neither a column"));
        assert_eq!(why("step", "$1 > 0"), "$1 of line 1 is `step:`, which is not a number");
        assert_eq!(why("noise", "last($2) > 0"), "line 2 has no $2; its columns are: noise");
    }

    #[test]
    fn a_decimal_comma_is_not_taken_for_a_separator() {
        let second = |text| Log::new(text, "").unwrap().value(0, "$2");
        assert_eq!(["1,5", "1,5,2", "1, 5", "a 5 2,5"].map(second), [const { Ok(5.0) }; 4]);
        for text in ["mass 2,5", "1;-2,5e+03", "2,5 7"] {
            assert!(matches!(second(text), Err(LogError::DecimalComma { .. })), "{text}");
        }
    }

    #[test]
    fn fuzz_logs() {
        let rule = "conserved $3 - first($2)".parse().unwrap();
        let samples = [LOG, "a=1.5,b=2;0.1E+01-0.2D-100-3.0 NaN\n"];
        haloscope_fuzz::text(&samples, |text| Log::new(text, "")?.verdicts(&rule));
    }

    #[test]
    fn fuzz_rules_over_a_log() {
        let log = Log::new(LOG, r"step: (?<n>\d+)").unwrap();
        let samples = ["last($2) == 20 && count(1) == 3", "max($2 - mean(n)) > @x within 1e-3"];
        haloscope_fuzz::text(&samples, |text| text.parse().map(|rule| log.verdicts(&rule)));
    }

    #[test]
    fn a_reduction_that_is_not_a_number_breaks_the_rule_around_it() {
        assert_eq!(holds("^step:", "max($3 - last($4)) < 99").unwrap(), [false]);
    }

    #[test]
    fn a_long_row_of_numbers_run_together_is_split() {
        assert_eq!(columns(&"-0.1E-01".repeat(100_000)).len(), 100_000);
    }

    #[test]
    fn a_carriage_return_alone_ends_a_pass() {
        let log = Log::new("t 1\rt 2\nt 3", "t").unwrap();
        assert_eq!([0, 1, 2].map(|pass| log.line(pass)), [(1, "t 1"), (1, "t 2"), (2, "t 3")]);
    }
}
