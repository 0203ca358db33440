//! The text of an assembly file: its functions, labels and strings.

use std::collections::HashMap;
use std::fmt::Write;

use haloscope_base::whose::is_user_source;

/// Before the number of an instruction's first line.
pub const PROBE: &str = "haloscope.line.";
const PREFIXES: [&str; 8] = ["rep", "repz", "repnz", "repe", "lock", "data16", "rex64", "notrack"];

#[derive(Default)]
pub struct Listing<'a> {
    pub lines: Vec<&'a str>,
    pub functions: Vec<FunctionText<'a>>,
    /// The line of each label.
    labels: HashMap<&'a str, usize>,
    /// The first `.loc` after each function, where that relies on `is_stmt` still being 1.
    pub resumptions: Vec<usize>,
    /// Each name that was set to another, by that other.
    pub aliases: HashMap<&'a str, Vec<&'a str>>,
}

#[derive(Default)]
pub struct FunctionText<'a> {
    pub name: &'a str,
    pub is_users: bool,
    pub statements: Vec<Statement<'a>>,
    /// The statement that follows each label.
    pub labels: HashMap<&'a str, usize>,
    /// The line of `.cfi_endproc`.
    pub end: usize,
}

/// An instruction, or all of an `asm` statement, which has no mnemonic.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    /// With any prefixes.
    pub first: usize,
    pub last: usize,
    pub mnemonic: &'a str,
    pub operands: &'a str,
    /// The number of its file, and its line there.
    pub source: (&'a str, &'a str),
    /// The last of the user's lines at which a step can end, and whether its row starts here.
    pub line: (&'a str, &'a str),
    pub starts_row: bool,
}

impl<'a> Statement<'a> {
    /// The operand that is neither a register nor a number.
    pub fn place(&self) -> Option<&'a str> {
        let mut depth = 0;
        let each = self.operands.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        each.map(str::trim).find(|it| !it.is_empty() && !it.starts_with(['%', '$']))
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t', ';']).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

pub fn code_of(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

impl<'a> Listing<'a> {
    pub fn read(text: &'a str) -> Listing<'a> {
        let mut listing = Listing { lines: text.lines().collect(), ..Listing::default() };
        let (mut files, mut source) = (HashMap::new(), ("", ""));
        let (mut is_statement, mut has_ended) = (true, false);
        let (mut own_line, mut starts_row) = (("", ""), false);
        let (mut name, mut open) = ("", None::<FunctionText>);
        let (mut inline_from, mut prefix_from) = (None, None);
        for (number, line) in listing.lines.iter().enumerate() {
            let (word, rest) = split_word(code_of(line));
            let mut statement = None;
            match (line.trim(), word) {
                ("#APP", _) => inline_from = inline_from.or(Some(number)),
                ("#NO_APP", _) => statement = inline_from.take().map(|first| (first, "", "")),
                _ if inline_from.is_some() || word.is_empty() => {}
                (_, ".cfi_startproc") => open = Some(FunctionText { name, ..Default::default() }),
                (_, ".cfi_endproc") => {
                    has_ended = true;
                    let done = open.take().filter(|it| !it.statements.is_empty());
                    listing.functions.extend(done.map(|it| FunctionText { end: number, ..it }));
                }
                (whole, ".file") => {
                    let parts = Vec::from_iter(whole.split('"').skip(1).step_by(2));
                    files.insert(
                        split_word(rest).0,
                        is_user_source(std::path::PathBuf::from_iter(parts)),
                    );
                }
                (_, ".loc") => {
                    source = (split_word(rest).0, split_word(split_word(rest).1).0);
                    let said = rest.split_once("is_stmt ").map(|(_, it)| it.starts_with('1'));
                    if std::mem::take(&mut has_ended) && said.is_none() && is_statement {
                        listing.resumptions.push(number);
                    }
                    is_statement = said.unwrap_or(is_statement);
                    if is_statement && source.1 != "0" && files.get(source.0) == Some(&true) {
                        (own_line, starts_row) = (source, true);
                    }
                }
                (_, ".set") => {
                    let (alias, target) = rest.split_once(',').unwrap_or_default();
                    listing.aliases.entry(target.trim()).or_default().push(alias.trim());
                }
                _ if word.ends_with(':') => {
                    let label = &word[..word.len() - 1];
                    listing.labels.insert(label, number);
                    match &mut open {
                        Some(function) => {
                            _ = function.labels.insert(label, function.statements.len())
                        }
                        None if !label.starts_with(".L") => name = label,
                        None => {}
                    }
                }
                _ if word.starts_with('.') => {}
                _ if PREFIXES.contains(&word) && rest.is_empty() => {
                    prefix_from = prefix_from.or(Some(number))
                }
                _ => {
                    let (word, rest) =
                        if PREFIXES.contains(&word) { split_word(rest) } else { (word, rest) };
                    statement = Some((prefix_from.take().unwrap_or(number), word, rest));
                }
            }
            if let (Some(function), Some((first, mnemonic, operands))) = (&mut open, statement) {
                if function.statements.is_empty() {
                    function.is_users = files.get(source.0) == Some(&true);
                }
                function.statements.push(Statement {
                    first,
                    last: number,
                    mnemonic,
                    operands,
                    source,
                    line: own_line,
                    starts_row: std::mem::take(&mut starts_row),
                });
            }
        }
        listing
    }

    /// The text with a symbol on each instruction.
    pub fn labelled(&self) -> String {
        let statements = self.functions.iter().flat_map(|it| &it.statements);
        let mut starts = statements.map(|it| it.first).peekable();
        let mut text = String::new();
        for (number, line) in self.lines.iter().enumerate() {
            if starts.next_if_eq(&number).is_some() {
                let _ = writeln!(text, "{PROBE}{number}:");
            }
            text.extend([line, "\n"]);
        }
        text
    }

    /// The operands of the directives of these kinds that follow a label, each with its line.
    pub fn data(&self, label: &str, kinds: &[&str]) -> Vec<(usize, &'a str)> {
        let start = self.labels.get(label).map_or(self.lines.len(), |line| line + 1);
        let each =
            (start..).zip(&self.lines[start..]).map(|(at, line)| (at, split_word(line.trim())));
        each.map_while(|(at, (word, rest))| kinds.contains(&word).then_some((at, rest))).collect()
    }

    pub fn labels(&self) -> impl Iterator<Item = &'a str> {
        self.labels.keys().copied()
    }
}

/// The local labels that an operand names.
pub fn labels_in(operands: &str) -> impl Iterator<Item = &str> {
    operands
        .split(|c: char| !c.is_alphanumeric() && !"._".contains(c))
        .filter(|it| it.starts_with(".L"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "f:\n.LFB0:\n\t.file 1 \"/usr/include\" \"x.h\"\n\t.loc 1 2 3\n\
        \t.cfi_startproc\n\tdata16\n\tleaq x@tlsgd(%rip), %rdi # why\n.L2:\n#APP\n1: nop\n#NO_APP\n\
        \trep stosq\n\tmovsd %xmm0, 8(%rax,%rdx,8)\n\t.cfi_endproc\n";

    #[test]
    fn prefixes_and_inline_assembly_stay_whole() {
        let listing = Listing::read(SAMPLE);
        let function = &listing.functions[0];
        let seen =
            Vec::from_iter(function.statements.iter().map(|it| (it.first, it.last, it.mnemonic)));
        assert_eq!(seen, [(5, 6, "leaq"), (8, 10, ""), (11, 11, "stosq"), (12, 12, "movsd")]);
        assert_eq!((function.name, function.is_users, function.labels[".L2"]), ("f", false, 1));
        assert_eq!(function.statements[3].place(), Some("8(%rax,%rdx,8)"));
    }

    #[test]
    fn fuzz_listings() {
        haloscope_fuzz::text(&[SAMPLE], |text| Listing::read(text).labelled());
    }
}
