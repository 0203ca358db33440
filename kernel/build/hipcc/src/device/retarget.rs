//! Rewrites clang's textual IR for an AMD GPU as IR for the host.
//!
//! Address spaces are part of types, which LLVM's interface cannot change, so this works on tokens.

/// The metadata that marks a loop's iterations as independent: the loop's node, then its accesses'.
pub const PARALLEL_LOOP: &str = "haloscope.parallel";
/// The same, for a loop that may be too short for several vectors in each pass.
pub const SHORT_PARALLEL_LOOP: &str = "haloscope.parallel.short";

pub struct Retargeted {
    pub ir: String,
    /// The `__shared__` variables, by name.
    pub shared: Vec<String>,
}

/// Splits a line into quoted strings, words and single other characters, losing nothing.
fn tokens(line: &str) -> Vec<&str> {
    let in_word = |c: char| c.is_alphanumeric() || "_.$-@%!#".contains(c);
    let mut tokens = Vec::new();
    let mut rest = line;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            // IR writes a quote inside a string as \22.
            '"' => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
            _ if in_word(first) => rest.find(|c| !in_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        tokens.push(&rest[..length]);
        rest = &rest[length..];
    }
    tokens
}

/// What replaces the tokens at the front, and how many it replaces.
fn rewrite<'a>(tokens: &[&'a str]) -> (&'a str, usize) {
    match tokens {
        [",", " ", "addrspace", "(", _, ")", ..] => ("", 6),
        [" ", "addrspace" | "syncscope", "(", _, ")", ..] => ("", 5),
        [",", " ", "dwarfAddressSpace", ":", " ", _, ..] => ("", 6),
        [
            "DW_OP_constu",
            ",",
            " ",
            _,
            ",",
            " ",
            "DW_OP_swap",
            ",",
            " ",
            "DW_OP_xderef",
            rest @ ..,
        ] => ("", if rest.starts_with(&[","]) { 12 } else { 10 }),
        [" ", "\"target-cpu\"" | "\"target-features\"", "=", _, ..] => ("", 4),
        [" ", "convergent", next, ..] if *next != ":" => ("", 2),
        ["addrspacecast", " ", ..] => ("bitcast", 1),
        // Marks a kernel still, by a convention that clang does not use and that allows `byval`.
        ["amdgpu_kernel", " ", ..] => ("coldcc", 1),
        // The host writes a `__constant__` variable, which clang calls constant from 20 on.
        ["externally_initialized", " ", "constant", ..] => ("externally_initialized global", 3),
        ["byref", "(", ..] => ("byval", 1),
        [other, ..] => (other, 1),
        [] => ("", 0),
    }
}

fn shared_variable(tokens: &[&str]) -> Option<String> {
    let keyword = tokens.iter().position(|&token| token == "global")?;
    tokens[..keyword].windows(3).find(|window| *window == ["addrspace", "(", "3"])?;
    let name = match tokens[0].strip_prefix('@')? {
        "" => unescape(tokens[1].trim_matches('"')),
        name => name.to_owned(),
    };
    Some(name)
}

/// Reads a quoted name, in which `\XX` is a byte.
fn unescape(quoted: &str) -> String {
    let mut parts = quoted.split('\\');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for (code, rest) in parts.filter_map(|part| part.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(code, 16));
        bytes.extend(rest.bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

pub fn retarget(source: &str) -> Retargeted {
    let mut ir = String::with_capacity(source.len());
    let mut shared = Vec::new();
    let mut nodes = 0;
    for line in source.lines().filter(|line| !line.starts_with("target ")) {
        let tokens = tokens(line);
        shared.extend(shared_variable(&tokens));
        let node = tokens.first().and_then(|token| token.strip_prefix('!')?.parse::<u32>().ok());
        nodes = nodes.max(node.map_or(0, |number| u64::from(number) + 1));
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            let (text, replaced) = rewrite(rest);
            ir.push_str(text);
            rest = &rest[replaced.min(rest.len())..];
        }
        ir.push('\n');
    }
    // The C interface cannot make distinct nodes.
    let [accesses, property, looped, single, short] = [0, 1, 2, 3, 4].map(|index| nodes + index);
    ir += &format!(
        "!{accesses} = distinct !{{}}\n\
         !{property} = !{{!\"llvm.loop.parallel_accesses\", !{accesses}}}\n\
         !{looped} = distinct !{{!{looped}, !{property}}}\n\
         !{single} = !{{!\"llvm.loop.interleave.count\", i32 1}}\n\
         !{short} = distinct !{{!{short}, !{property}, !{single}}}\n\
         !{PARALLEL_LOOP} = !{{!{looped}, !{accesses}}}\n\
         !{SHORT_PARALLEL_LOOP} = !{{!{short}, !{accesses}}}\n"
    );
    Retargeted { ir, shared }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_line(source: &str) -> String {
        retarget(source).ir.lines().next().unwrap().to_owned()
    }

    #[test]
    fn address_spaces_and_scopes_go() {
        for (before, after) in [
            ("%1 = alloca i32, align 4, addrspace(5)", "%1 = alloca i32, align 4"),
            ("%2 = addrspacecast ptr addrspace(5) %1 to ptr", "%2 = bitcast ptr %1 to ptr"),
            ("fence syncscope(\"agent\") seq_cst", "fence seq_cst"),
            ("!DIExpression(DW_OP_constu, 2, DW_OP_swap, DW_OP_xderef)", "!DIExpression()"),
        ] {
            assert_eq!(first_line(before), after);
        }
    }

    #[test]
    fn strings_and_names_that_look_like_keywords_stay() {
        for line in [
            r#"@.str = constant [30 x i8] c"a addrspace(3) global byref(\22\00""#,
            "%byref = call i32 @byref(ptr @addrspacecast , ptr %convergent)",
        ] {
            assert_eq!(first_line(line), line);
            assert!(retarget(line).shared.is_empty());
        }
    }

    #[test]
    fn shared_variables_are_listed() {
        let source = "@tile = internal addrspace(3) global [4 x float] undef\n\
                      @\"\\CE\\B1x\" = external addrspace(3) global [0 x i8]\n\
                      @far = addrspace(1) global ptr addrspace(3) null";
        assert_eq!(retarget(source).shared, ["tile", "αx"]);
    }

    #[test]
    fn fuzz_ir() {
        let samples = [
            "@\"a\\C3b\" = addrspace(3) global i32 0, addrspace(5)\ndefine amdgpu_kernel void @k(ptr byref(i8)) convergent {\n!7 = !DIExpression(DW_OP_constu, 1, DW_OP_swap, DW_OP_xderef, 2)\n",
        ];
        haloscope_fuzz::text(&samples, retarget);
    }

    #[test]
    fn a_line_cut_short_and_the_highest_node_are_passed_on() {
        let ir = retarget("!4294967295 = (DW_OP_constu, 1, DW_OP_swap, DW_OP_xderef,").ir;
        assert!(ir.starts_with("!4294967295 = (\n!4294967296 = distinct"), "{ir}");
    }
}
