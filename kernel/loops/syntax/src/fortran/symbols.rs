//! gfortran's symbol tables, from `-fdump-fortran-original`.
//!
//! They settle implicit types, `use`, `include` and constants. The dump's statements have no line
//! numbers, so those are read from the source instead.

use std::collections::BTreeMap;

use haloscope_scoping::program::Kind;

/// The most dimensions that Fortran allows.
const HIGHEST_RANK: usize = 15;

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    /// As its module knows it.
    pub name: String,
    /// Such as `REAL 8` or `DERIVED point`.
    pub type_: String,
    pub attributes: String,
    pub shape: Shape,
    pub value: String,
    pub result: String,
    pub formals: Vec<String>,
    pub specifics: Vec<String>,
    pub components: Vec<Symbol>,
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub rank: usize,
    /// Such as `AS_EXPLICIT`.
    pub form: String,
    /// Lower and upper, for each dimension.
    pub bounds: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Table {
    pub symbols: BTreeMap<String, Symbol>,
    /// Those of all its `block` constructs.
    pub in_blocks: BTreeMap<String, Symbol>,
    /// Each block's name, and its members.
    pub commons: Vec<(String, Vec<String>)>,
    pub equivalences: String,
}

/// By the procedure's name, after those of its hosts: `solver/sweep`.
pub type Tables = BTreeMap<String, Table>;

impl Symbol {
    pub fn has(&self, attribute: &str) -> bool {
        self.attributes
            .split_whitespace()
            .any(|word| word == attribute || word.split('(').next() == Some(attribute))
    }

    pub fn module(&self) -> Option<&str> {
        self.attributes.split_once("USE-ASSOC(")?.1.split(')').next()
    }

    pub fn kind(&self) -> Kind {
        match self.type_.split_once(' ').unwrap_or_default() {
            ("INTEGER", "1" | "2") | ("LOGICAL", _) => Kind::Narrow,
            ("INTEGER", _) => Kind::Integer,
            ("REAL" | "COMPLEX", _) => Kind::Real,
            _ => Kind::Other,
        }
    }

    pub fn record(&self) -> Option<&str> {
        self.type_.strip_prefix("DERIVED ").or(self.type_.strip_prefix("CLASS "))
    }
}

pub fn read(dump: &str, tables: &mut Tables) {
    let mut hosts: Vec<(usize, String)> = Vec::new();
    // The symbol that is being described, and whether it is a block's.
    let mut described: Option<(String, bool)> = None;
    for line in dump.lines() {
        let text = line.trim();
        let depth = line.len() - line.trim_start().len();
        if let Some(name) = text.strip_prefix("procedure name = ") {
            hosts.retain(|(outer, _)| *outer < depth);
            let path = hosts.last().map_or(name.to_owned(), |(_, host)| format!("{host}/{name}"));
            tables.insert(path.clone(), Table::default());
            hosts.push((depth, path));
            described = None;
        }
        let Some((own_depth, path)) = hosts.last() else { continue };
        let table = tables.get_mut(path).expect("it was made with its name");
        let (key, rest) =
            text.split_once(':').map_or((text, ""), |(key, rest)| (key.trim(), rest.trim()));
        let words = || rest.split([' ', ',']).filter(|word| !word.is_empty()).map(str::to_owned);
        match key {
            "symtree" => {
                let names: Vec<_> = rest.split('\'').collect();
                let is_in_block = depth > own_depth + 2;
                described = (names.len() == 5).then(|| (names[1].to_owned(), is_in_block));
                if let Some((local, _)) = &described {
                    let symbols =
                        if is_in_block { &mut table.in_blocks } else { &mut table.symbols };
                    symbols.insert(
                        local.clone(),
                        Symbol { name: names[3].to_owned(), ..Symbol::default() },
                    );
                }
            }
            "common" => {
                table.commons.push((words().next().unwrap_or_default(), words().skip(1).collect()))
            }
            "Equivalence" => table.equivalences += &format!(" {rest},"),
            "code" => described = None,
            _ => {}
        }
        let Some((local, is_in_block)) = &described else { continue };
        let symbols = if *is_in_block { &mut table.in_blocks } else { &mut table.symbols };
        let symbol = symbols.get_mut(local).expect("it was made with its name");
        match key {
            "type spec" => symbol.type_ = inside(rest).to_owned(),
            "attributes" => symbol.attributes = inside(rest).to_owned(),
            "Array spec" => symbol.shape = shape(inside(rest)),
            "value" => symbol.value = rest.to_owned(),
            "result" => symbol.result = rest.to_owned(),
            "Formal arglist" => symbol.formals = words().collect(),
            "Generic interfaces" => symbol.specifics = words().collect(),
            _ if text.starts_with('(') && symbol.has("DERIVED") => {
                symbol.components.push(component(inside(text)))
            }
            _ => {}
        }
    }
}

fn inside(text: &str) -> &str {
    text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).unwrap_or(text)
}

/// Splits at the spaces that no bracket encloses.
fn items(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|character| {
        depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
        character == ' ' && depth == 0
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// Such as `2 [0] AS_EXPLICIT 0 work:n 1 10`.
fn shape(text: &str) -> Shape {
    match &items(text)[..] {
        [rank, _, form, bounds @ ..] => Shape {
            rank: rank.parse().ok().filter(|&rank| rank <= HIGHEST_RANK).unwrap_or(0),
            form: (*form).to_owned(),
            bounds: bounds.iter().map(|&bound| bound.to_owned()).collect(),
        },
        _ => Shape::default(),
    }
}

/// Such as `w (REAL 8) POINTER DIMENSION (1 [0] AS_DEFERRED () () )`.
fn component(text: &str) -> Symbol {
    let [name, type_, rest @ ..] = &items(text)[..] else { return Symbol::default() };
    let shape = rest
        .iter()
        .find(|item| item.starts_with('('))
        .map(|item| shape(inside(item)))
        .unwrap_or_default();
    Symbol {
        name: (*name).to_owned(),
        type_: inside(type_).to_owned(),
        attributes: rest.join(" "),
        shape,
        ..Symbol::default()
    }
}
