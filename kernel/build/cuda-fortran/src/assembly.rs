//! Makes kernels of the functions in gfortran's x86-64 assembly.
//!
//! A kernel's own name goes to a stub, which hands the call to the run-time library with a
//! descriptor. So a launch is an ordinary call, with any interface, and needs no executable stack.
//! Each function must have a section of its own (`-ffunction-sections`).

use haloscope_gpu_abi::debug::{FUNCTION_SECTION, KERNEL_SECTION};

use crate::translate::{HIDDEN, KERNEL_MARK, Kernel, SIZES_MARK};

/// Every device procedure calls it.
const DEVICE_MARK: &str = "haloscope_indices";
const LINE_HOOK: &str = "__haloscope_line";

pub fn adapt(assembly: &str, kernels: &[Kernel]) -> String {
    let lines: Vec<&str> = assembly.lines().collect();
    let hidden = lines.iter().filter(|line| line.ends_with(&format!("\"{HIDDEN}\"")));
    let hidden = hidden.filter_map(|line| line.strip_prefix("\t.file ")?.split(' ').next());
    let mut adapter = Adapter { out: String::new(), hidden: hidden.collect(), is_statement: "1" };
    let mut stubs = String::new();
    for function in lines.chunk_by(|_, next| !next.starts_with("\t.section\t.text.")) {
        let index = function.iter().find_map(|line| marked_kernel(line));
        let kernel = index.and_then(|index| Some((kernels.get(index)?, sizes_of(index, &lines)?)));
        let symbol = function
            .iter()
            .find_map(|it| it.strip_prefix("\t.type\t")?.strip_suffix(", @function"));
        match (kernel, symbol) {
            (Some((kernel, sizes)), Some(symbol)) => {
                adapter.function(function, Some(KERNEL_SECTION), symbol);
                stubs += &stub(symbol, kernel, sizes);
            }
            _ => {
                let on_device = function.iter().any(|line| callee(line) == Some(DEVICE_MARK));
                adapter.function(function, on_device.then_some(FUNCTION_SECTION), "");
            }
        }
    }
    adapter.out + &stubs
}

fn callee(line: &str) -> Option<&str> {
    Some(line.strip_prefix("\tcall\t").or(line.strip_prefix("\tjmp\t"))?.trim_end_matches("@PLT"))
}

fn marked_kernel(line: &str) -> Option<usize> {
    callee(line)?.strip_prefix(KERNEL_MARK)?.trim_end_matches('_').parse().ok()
}

/// The label of a kernel's sizes, to which gfortran has added a number of its own.
fn sizes_of<'a>(kernel: usize, lines: &[&'a str]) -> Option<&'a str> {
    let start = format!("{SIZES_MARK}{kernel}.");
    let mut objects =
        lines.iter().filter_map(|line| line.strip_prefix("\t.local\t").or(line.strip_suffix(':')));
    objects.find(|label| label.starts_with(&start))
}

struct Adapter<'a> {
    out: String,
    /// The numbers under which [`HIDDEN`] is known.
    hidden: Vec<&'a str>,
    /// The assembler keeps this flag from one `.loc` to the next, some of which are dropped.
    is_statement: &'a str,
}

impl<'a> Adapter<'a> {
    /// `section` is given for device code, and `kernel` is empty but for a kernel.
    fn function(&mut self, lines: &[&'a str], section: Option<&str>, kernel: &str) {
        // Only the heading has a line before the first hook, so that a breakpoint on the procedure
        // finds its bounds, its indices and its shared arrays set up.
        let first_hook = lines.iter().position(|line| callee(line) == Some(LINE_HOOK));
        let own_section = lines[0].split(['\t', ',']).nth(2).unwrap_or_default();
        let mut last_place = None;
        for (index, &line) in lines.iter().enumerate() {
            let words: Vec<&str> = line.split_whitespace().collect();
            let line = match (&words[..], section) {
                ([".loc", file, number, rest @ ..], _) => {
                    let flag = rest.iter().position(|&word| word == "is_stmt");
                    self.is_statement = flag.map_or(self.is_statement, |at| rest[at + 1]);
                    let in_prologue =
                        last_place.is_some() && first_hook.is_some_and(|at| index < at);
                    // A statement that became several must not get several breakpoints.
                    let is_repeat = first_hook.is_some() && last_place == Some((*file, *number));
                    // In optimised code, other tables refer to each of them.
                    let is_numbered = rest.contains(&"view");
                    if !is_numbered && (in_prologue || is_repeat || self.hidden.contains(file)) {
                        continue;
                    }
                    last_place = Some((*file, *number));
                    let flag = if first_hook.is_some() { "1" } else { self.is_statement };
                    format!("{line} is_stmt {flag}")
                }
                ([".section", name], Some(section))
                    if name.split(',').next() == Some(own_section) =>
                {
                    format!("\t.section\t{section},\"ax\",@progbits")
                }
                _ if marked_kernel(line).is_some() => continue,
                _ if kernel.is_empty() => line.to_owned(),
                ([label], _) if label.strip_suffix(':') == Some(kernel) => {
                    format!("{kernel}.thread:")
                }
                ([".type", name, _], _) if name.strip_suffix(',') == Some(kernel) => {
                    format!("\t.type\t{kernel}.thread, @function")
                }
                ([".size", name, _], _) if name.strip_suffix(',') == Some(kernel) => {
                    format!(".L{kernel}.end:\n\t.size\t{kernel}.thread, .-{kernel}.thread")
                }
                _ => line.to_owned(),
            };
            self.out.extend([&line, "\n"]);
        }
    }
}

/// The descriptor is `Descriptor` in `cluster/rank/cudafor`. Lazy binding would overwrite `%r11`.
fn stub(symbol: &str, kernel: &Kernel, sizes: &str) -> String {
    let Kernel { name, stack_words, cooperates } = kernel;
    let cooperates = u8::from(*cooperates);
    format!(
        "\t.text
\t.type\t{symbol}, @function
{symbol}:
\tleaq\t.L{symbol}.descriptor(%rip), %r11
\tjmp\t*haloscope_enter@GOTPCREL(%rip)
\t.size\t{symbol}, .-{symbol}
\t.data
\t.balign\t8
\t.weak\t__start_{FUNCTION_SECTION}, __stop_{FUNCTION_SECTION}
.L{symbol}.descriptor:
\t.quad\t{symbol}.thread, .L{symbol}.end, .L{symbol}.name, {stack_words}, {cooperates}
\t.quad\t__start_{FUNCTION_SECTION}, __stop_{FUNCTION_SECTION}, {sizes}
.L{symbol}.name:
\t.string\t\"{name}\"
"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_assembly() {
        let samples = [
            "\t.section\t.text.k,\"ax\",@progbits\n\t.type\tk, @function\nk:\n\t.loc 1 2 3\n\tcall\thaloscope_kernel_0_@PLT\n\tret\n\t.size\tk, .-k\n\t.local\thaloscope_sizes_0.1\n",
        ];
        haloscope_fuzz::text(&samples, |text| {
            adapt(text, &[Kernel { name: "k".into(), stack_words: 2, cooperates: true }])
        });
    }
}
