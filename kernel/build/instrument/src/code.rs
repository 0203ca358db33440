//! The instructions that are inserted. They use r10, r11 and the flags, and save those that are live.

use std::collections::BTreeMap;
use std::fmt::Write;

use haloscope_trail::dial::{COUNTER, JUMPS};
use haloscope_trail::record::{CHECK_SHIFT, CLEAN, MIX, PATH_AND_FLAGS, PATH_SHIFT, UPPER};
use haloscope_trail::site::{ATTACH, Effect, Kind, NOT_FINITE, SECTION, passing_slot};
use haloscope_trail::table::UNSET_LOCAL;
use iced_x86::Register;

use crate::function::{FLAGS, R10, R11};

/// The variables of `module.s`.
const MASK: &str = "__haloscope_module(%rip)";
const RECORDS: &str = "__haloscope_module+8(%rip)";
const EXTRAS: &str = "__haloscope_module+16(%rip)";
const CLOCK: &str = "__haloscope_module+24(%rip)";
const OWNER: &str = "__haloscope_module+32(%rip)";
const HOOK: &str = "__haloscope_module+40(%rip)";
const COPY: &str = "__haloscope_module+48(%rip)";
const MARK: &str = "__haloscope_module+56(%rip)";
const DIVERTED: [&str; 2] = ["__haloscope_module+64(%rip)", "__haloscope_module+72(%rip)"];
const FRESH_EXTRA: &str = "__haloscope_module+80(%rip)";
const MIXER: &str = "__haloscope_module+88(%rip)";
const CHECK_BITS: &str = "__haloscope_module+96(%rip)";

const TICK: &str = "__haloscope_module+104(%rip)";
const FLOAT_MASK: &str = "__haloscope_module+120(%rip)";

/// How many addresses of loads a frame can hold. They are kept in the extras of its two link words.
pub const HOLDERS: usize = 4;

/// Changes to a listing, by line.
#[derive(Default)]
pub struct Edits {
    lines: BTreeMap<usize, [Option<String>; 3]>,
    labels: usize,
    /// What seldom runs, for the end of the function.
    pub cold: String,
    /// The file and line that it is for.
    pub source: (String, String),
}

impl Edits {
    pub fn before(&mut self, line: usize, text: &str) {
        self.lines.entry(line).or_default()[0].get_or_insert_default().push_str(text);
    }

    pub fn replace(&mut self, line: usize, text: String) {
        self.lines.entry(line).or_default()[1] = Some(text);
    }

    pub fn after(&mut self, line: usize, text: &str) {
        self.lines.entry(line).or_default()[2].get_or_insert_default().push_str(text);
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!(".Lhs{}", self.labels)
    }

    /// A jump on `condition` to code that is out of the way, and the label to which that returns.
    pub fn aside(&mut self, condition: &str, code: &str) -> [String; 2] {
        let (there, back) = (self.label(), self.label());
        self.put_aside(&there, code, &back);
        [format!("j{condition} {there}\n"), format!("{back}:\n")]
    }

    /// Its bytes are spelled out, since a debugger changes them.
    pub fn tick(&mut self) -> String {
        let (there, back, [first, second]) = (self.label(), self.label(), JUMPS[0]);
        let code = format!("movl $0, %r11d\ncall *{TICK}\ntestl %r11d, %r11d\njz {back}\nint3\n");
        self.put_aside(&there, &code, &back);
        format!("decq %fs:{COUNTER}\n.byte {first}, {second}\n.long {there} - {back}\n{back}:\n")
    }

    fn put_aside(&mut self, there: &str, code: &str, back: &str) {
        let (file, line) = &self.source;
        // It has its line, but is no place for a breakpoint or for the end of a step.
        let line = if file.is_empty() {
            String::new()
        } else {
            format!(".loc {file} {line} 0 is_stmt 0\n")
        };
        self.cold += &format!("{there}:\n{line}{code}jmp {back}\n");
    }

    pub fn apply(mut self, lines: &[&str]) -> String {
        let mut text = String::new();
        for (number, line) in lines.iter().enumerate() {
            let [before, instead, after] = self.lines.remove(&number).unwrap_or_default();
            text.extend(before);
            text.extend(instead.as_ref().map_or([*line, "\n"], |it| [it, ""]));
            text.extend(after);
        }
        text + &include_str!("module.s")
            .replace("{attach}", ATTACH)
            .replace("{section}", SECTION)
            .replace("{diverted}", &NOT_FINITE.map(|it| format!("{it:#x}")).join(", "))
            .replace("{mix}", &format!("{MIX:#x}"))
            .replace("{check}", &format!("{:#x}", u64::MAX << CHECK_SHIFT))
    }
}

/// An entry of the table of sites.
#[derive(Default)]
pub struct Site<'a> {
    pub size: u8,
    pub flags: u8,
    pub effect: Effect,
    /// An expression.
    pub number: String,
    pub cache: i64,
    pub name: Option<&'a str>,
}

/// One function's sites.
pub struct Sites {
    pub label: String,
    entries: String,
    names: String,
    pub count: usize,
}

impl Sites {
    pub fn new(label: String) -> Sites {
        Sites { label, entries: String::new(), names: String::new(), count: 0 }
    }

    /// Returns its address, as an expression. `code` is a label.
    pub fn add(&mut self, kind: Kind, code: &str, site: Site) -> String {
        let Site { size, flags, effect, number, cache, name } = site;
        let name = name.map_or("0".to_owned(), |name| {
            let _ = writeln!(
                self.names,
                "{}_{}: .string \"{}\"",
                self.label,
                self.count,
                name.replace(['"', '\\'], "")
            );
            format!("{}_{} - .", self.label, self.count)
        });
        let number = if number.is_empty() { "0" } else { &number };
        let (kind, effect) = (kind as u8, effect as u8);
        let _ = writeln!(
            self.entries,
            ".quad 0, {cache}\n.long {code} - .\n.long {name}\n.long {number}\n.byte {kind}, {size}, {flags}, {effect}"
        );
        self.count += 1;
        format!("{}+{}", self.label, (self.count - 1) * size_of::<haloscope_trail::site::Site>())
    }

    /// In the function's own group, so that a linker which drops the one drops the other.
    pub fn table(&self) -> String {
        let Sites { label, entries, names, .. } = self;
        format!(
            ".pushsection {SECTION},\"aw?\",@progbits\n.p2align 3\n{label}:\n{entries}.popsection\n\
             .pushsection .rodata\n{names}.popsection\n"
        )
    }
}

#[derive(Clone, Copy)]
pub enum Address<'a> {
    Operand(&'a str),
    Passing(u8),
    Held(usize),
}

/// Where the value of a store is.
#[derive(Clone, Copy)]
pub enum Bits<'a> {
    Register(Register),
    /// A number, or the memory that has just been changed.
    Text(&'a str),
}

pub fn name(register: Register) -> String {
    let name = format!("%{register:?}").to_lowercase();
    if register.is_gpr8() && name.starts_with("%r") { name.replace('l', "b") } else { name }
}

fn shadow(register: &str, plane: &str) -> String {
    format!("andq {MASK}, {register}\naddq {register}, {register}\naddq {plane}, {register}\n")
}

impl Address<'_> {
    fn to(self, register: &str) -> String {
        match self {
            Address::Operand(text) => format!("leaq {text}, {register}\n"),
            Address::Passing(slot) => {
                format!("movq %fs:0, {register}\naddq ${}, {register}\n", passing_slot(slot))
            }
            Address::Held(holder) => {
                format!(
                    "movq %rbp, {register}\n{}movq {}({register}), {register}\n",
                    shadow(register, EXTRAS),
                    8 * holder
                )
            }
        }
    }

    /// Leaves the address in r11, and the value in r10.
    fn with(self, bits: Bits, size: u8) -> String {
        let (mov, r10) = if size == 8 { ("movq", "%r10") } else { ("movl", "%r10d") };
        match bits {
            Bits::Text(number) if number.starts_with('$') => {
                format!("{}{mov} {number}, {r10}\n", self.to("%r11"))
            }
            Bits::Text(_) => format!("{}{mov} (%r11), {r10}\n", self.to("%r11")),
            Bits::Register(it) if it.full_register() == Register::R11 => {
                format!("{}xchgq %r10, %r11\n{mov} {r10}, {r10}\n", self.to("%r10"))
            }
            Bits::Register(it) if it.is_xmm() => {
                format!("{}{} {}, {r10}\n", self.to("%r11"), mov.replace('l', "d"), name(it))
            }
            Bits::Register(it) => {
                let it = if size == 8 { it.full_register() } else { it.full_register32() };
                format!("{}{mov} {}, {r10}\n", self.to("%r11"), name(it))
            }
        }
    }
}

/// With r11 pushed last.
pub fn saving(live: u8, code: &str) -> String {
    let kept =
        [(FLAGS, "fq"), (R10, "q %r10"), (R11, "q %r11")].into_iter().filter(|it| live & it.0 != 0);
    let pushes: String = kept.clone().map(|(_, it)| format!("push{it}\n")).collect();
    let pops: String = kept.rev().map(|(_, it)| format!("pop{it}\n")).collect();
    pushes + code + &pops
}

pub fn hook(site: &str) -> String {
    format!("leaq {site}(%rip), %r10\ncall *{HOOK}\n")
}

/// Calls the hook until that has set the site's cache.
pub fn unless_quiet(site: &str, code: &str, past: &str) -> String {
    format!("cmpb $0, {site}+8(%rip)\njne {past}\n{code}{past}:\n")
}

pub fn if_outermost(site: &str, past: &str) -> String {
    format!("cmpq {OWNER}, %rbp\njb {past}\n") + &unless_quiet(site, &hook(site), past)
}

/// Looks at the record of a value that is about to be used.
pub fn check(address: Address, site: &str, is_float: bool, live: u8, edits: &mut Edits) -> String {
    let mask = if is_float { FLOAT_MASK } else { MASK };
    let again = if live & R11 != 0 { "movq (%rsp), %r11\n" } else { "" };
    let (to, hook) = (address.to("%r11"), saving(live & R10, &hook(site)));
    let aside = edits.aside("z", &format!("{again}{to}{hook}")).concat();
    let test = match live & R10 {
        0 => format!("andq {mask}, %r11\nmovq {RECORDS}, %r10\ntestb ${CLEAN}, (%r10,%r11,2)\n"),
        _ => format!(
            "andq {mask}, %r11\naddq %r11, %r11\naddq {RECORDS}, %r11\ntestb ${CLEAN}, (%r11)\n"
        ),
    };
    saving(live & !R10, &format!("{to}{test}{aside}"))
}

pub fn hold(address: Address, holder: usize) -> String {
    format!(
        "{}movq %rbp, %r10\n{}movq %r11, {}(%r10)\n",
        address.to("%r11"),
        shadow("%r10", EXTRAS),
        8 * holder
    )
}

pub fn copy(to: Address, bits: Bits, size: u8, from: Address, site: &str) -> String {
    format!(
        "{}pushq %r10\n{}pushq %r10\nleaq {site}(%rip), %r10\ncall *{COPY}\n",
        to.with(bits, size),
        from.to("%r10")
    )
}

/// As [`copy`], with the library's short way written out, for the loops that copy whole arrays.
pub fn copy_double(to: &str, value: Register, from: &str, site: &str, edits: &mut Edits) -> String {
    let long_way =
        copy(Address::Operand(to), Bits::Register(value), 8, Address::Operand(from), site);
    let [leave, back] = edits.aside("nz", &long_way);
    let (record, value) = (shadow("%r11", RECORDS), name(value));
    format!(
        "leaq {from}, %r11\n{record}movq (%r11), %r11\n\
         movq {value}, %r10\nimulq {MIXER}, %r10\nxorq %r11, %r10\nshrq ${CHECK_SHIFT}, %r10\n{leave}\
         movq {site}+8(%rip), %r10\nxorq %r10, %r11\ntestl ${PATH_AND_FLAGS}, %r11d\n{leave}\
         xorq %r10, %r11\nshrq $32, %r10\nxorq %r11, %r10\n\
         leaq {to}, %r11\n{record}movq %r10, (%r11)\n\
         leaq {from}, %r10\nshlq $3, %r10\nandq $-{}, %r10\norq {FRESH_EXTRA}, %r10\nmovq %r10, 8(%r11)\n{back}",
        1 << PATH_SHIFT
    )
}

/// For a block that has just been stored.
pub fn copy_block(to: Address, from: Option<Address>, site: &str) -> String {
    let from = from.map_or("xorl %r10d, %r10d\n".into(), |it| it.to("%r10"));
    format!("{}pushq $0\n{from}pushq %r10\nleaq {site}(%rip), %r10\ncall *{COPY}\n", to.to("%r11"))
}

/// With `edits`, a value that is not finite goes to the library.
pub fn record(to: Address, bits: Bits, size: u8, site: &str, edits: Option<&mut Edits>) -> String {
    let upper =
        if size == 8 { format!("movq ${}, 8(%r11)\n", CLEAN | UPPER) } else { String::new() };
    let write = format!(
        "{}imulq {MIXER}, %r10\nandq {CHECK_BITS}, %r10\norq {site}(%rip), %r10\norq {CLOCK}, %r10\nmovq %r10, (%r11)\n{upper}",
        shadow("%r11", RECORDS)
    );
    let Some(edits) = edits else { return to.with(bits, size) + &write };
    let (q, r10, limit) =
        if size == 8 { ('q', "%r10", DIVERTED[0]) } else { ('l', "%r10d", DIVERTED[1]) };
    let [leave, back] = edits.aside(
        "ae",
        &format!("ror{q} {r10}\npushq %r10\npushq $0\nleaq {site}(%rip), %r10\ncall *{COPY}\n"),
    );
    format!(
        "{}rol{q} {r10}\ncmp{q} {limit}, {r10}\n{leave}ror{q} {r10}\n{write}{back}",
        to.with(bits, size)
    )
}

/// For a store whose value is not looked at.
pub fn record_words(to: Address, words: u8, site: &str) -> String {
    let each: String =
        (0..words.min(8)).map(|word| format!("movq %r10, {}(%r11)\n", 8 * word)).collect();
    format!(
        "{}{}movq {site}(%rip), %r10\norq {CLOCK}, %r10\n{each}",
        to.to("%r11"),
        shadow("%r11", RECORDS)
    )
}

pub fn forget(address: Address) -> String {
    format!("{}{}movq $0, (%r11)\n", address.to("%r11"), shadow("%r11", RECORDS))
}

pub fn unset_private(offset: i64) -> String {
    format!(
        "leaq {offset}(%rbp), %r11\n{}movq ${}, (%r11)\n",
        shadow("%r11", RECORDS),
        UNSET_LOCAL << PATH_SHIFT
    )
}

pub fn unset_variable(offset: i64, site: &str) -> String {
    format!("leaq {offset}(%rbp), %r11\nleaq {site}(%rip), %r10\ncall *{MARK}\n")
}
