//! C and C++ types as gdb writes them, taken apart from the outside in.

use haloscope_grids::Element;

/// Types are taken apart by recursion, and no array has this many layers.
const DEEPEST: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    /// `None` where gdb cannot tell the length.
    Array(Option<i64>),
    StdArray(i64),
    Pointer,
    /// A class of this many bytes that starts with a pointer.
    Handle(i64),
    /// It starts with pointers to its first element and past its last.
    Vector,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CType {
    pub layers: Vec<Layer>,
    /// What is left inside them all.
    pub core: String,
}

/// Where the first of `wanted` stands outside angle brackets.
fn outside_angles(text: &str, wanted: &str) -> Option<usize> {
    let mut depth = 0;
    text.find(|c| {
        let found = depth == 0 && wanted.contains(c);
        depth += i32::from(c == '<') - i32::from(c == '>');
        found
    })
}

/// The layers of an abstract declarator, such as `*(*)[4]`.
fn declarator(text: &str, depth: usize) -> Vec<Layer> {
    let (pointers, rest) = text.split_at(text.find(['(', '[']).unwrap_or(text.len()));
    let (inner, arrays) = match rest.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')) {
        Some((inner, arrays)) if depth < DEEPEST => (declarator(inner, depth + 1), arrays),
        _ => (Vec::new(), rest),
    };
    let length = |text: &str| Layer::Array(text.trim_end().trim_end_matches(']').parse().ok());
    let arrays = arrays.split('[').skip(1).map(length);
    inner.into_iter().chain(arrays).chain(pointers.matches('*').map(|_| Layer::Pointer)).collect()
}

/// A standard container's layer, and the type that it holds.
fn container(name: &str) -> Option<(Layer, &str)> {
    let (template, arguments) = name.strip_prefix("std::")?.split_once('<')?;
    let (held, rest) = arguments.split_at(outside_angles(arguments, ",>")?);
    let second = rest[1..].trim().trim_end_matches(['>', 'U', 'L', ' ']);
    let layer = match template.trim_start_matches("__1::") {
        "vector" if held != "bool" => Layer::Vector,
        "array" => Layer::StdArray(second.parse().ok()?),
        "unique_ptr" if second.contains("default_delete") => Layer::Handle(8),
        "shared_ptr" | "span" => Layer::Handle(16),
        _ => return None,
    };
    Some((layer, held.trim().trim_end_matches("[]")))
}

impl CType {
    pub fn parse(text: &str) -> CType {
        CType::within(text, 0)
    }

    fn within(text: &str, depth: usize) -> CType {
        let flat = match text.split_once('{').zip(text.rsplit_once('}')) {
            Some(((head, _), (_, tail))) => {
                format!("{} {tail}", head.split(" : ").next().unwrap_or(head))
            }
            None => text.to_owned(),
        };
        let (base, rest) = flat.split_at(outside_angles(&flat, "*&([").unwrap_or(flat.len()));
        let noise = ["const", "volatile", "class", "struct"];
        let words: Vec<_> = base.split_whitespace().filter(|word| !noise.contains(word)).collect();
        let mut whole = CType { layers: declarator(rest, 0), core: words.join(" ") };
        if let Some((layer, held)) = container(&whole.core).filter(|_| depth < DEEPEST) {
            let held = CType::within(held, depth + 1);
            whole.layers.extend([layer].into_iter().chain(held.layers));
            whole.core = held.core;
        }
        whole
    }

    pub fn element(&self) -> Option<Element> {
        let words: Vec<&str> = self.core.split(' ').collect();
        let integer = ["signed", "unsigned", "char", "short", "int", "long"];
        let has = |word| words.contains(&word);
        let pick = |signed, unsigned| Some(if has("unsigned") { unsigned } else { signed });
        match self.core.as_str() {
            "double" => Some(Element::F64),
            "float" => Some(Element::F32),
            "bool" | "_Bool" => Some(Element::U8),
            _ if !words.iter().all(|word| integer.contains(word)) => None,
            _ if has("char") => pick(Element::I8, Element::U8),
            _ if has("short") => pick(Element::I16, Element::U16),
            _ if has("long") => pick(Element::I64, Element::U64),
            _ => pick(Element::I32, Element::U32),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Layer::*;
    use super::*;

    #[test]
    fn types_are_peeled_from_the_outside() {
        let vectors = "class std::vector<std::vector<float, std::allocator<float> >, A<B> > \
                       : protected std::_Vector_base<X, Y> {\n} &";
        let cases: [(&str, &[Layer], Option<Element>); 9] = [
            ("const double * restrict", &[Pointer], Some(Element::F64)),
            ("long unsigned int [3][4]", &[Array(Some(3)), Array(Some(4))], Some(Element::U64)),
            ("short *[2]", &[Array(Some(2)), Pointer], Some(Element::I16)),
            ("float (*)[variable length]", &[Pointer, Array(None)], Some(Element::F32)),
            (vectors, &[Vector, Vector], Some(Element::F32)),
            (
                "struct std::array<int*, 4> {\n  T x[4];\n}",
                &[StdArray(4), Pointer],
                Some(Element::I32),
            ),
            (
                "std::unique_ptr<double [], std::default_delete<double []> >",
                &[Handle(8)],
                Some(Element::F64),
            ),
            ("struct cell {\n    double *u;\n} *", &[Pointer], None),
            ("long double [2]", &[Array(Some(2))], None),
        ];
        for (text, layers, element) in cases {
            let found = CType::parse(text);
            assert_eq!((&found.layers[..], found.element()), (layers, element), "{text}");
        }
    }

    #[test]
    fn fuzz_types() {
        let samples = [
            "const float *(*)[3][4]",
            "class std::vector<std::array<int*, 4>, A<B> > : C {\n} &",
            "std::unique_ptr<double [], std::default_delete<double []> >",
        ];
        haloscope_fuzz::text(&samples, |text| CType::parse(text).element());
    }

    #[test]
    fn endless_nesting_is_no_array_of_numbers() {
        let vectors = "std::vector<".repeat(2000) + "int" + &">".repeat(2000);
        assert_eq!(CType::parse(&vectors).element(), None);
        assert_eq!(
            CType::parse(&format!("int {}{}", "(".repeat(20_000), ")".repeat(20_000))).layers,
            []
        );
    }
}
