//! clang's syntax tree, from `-Xclang -ast-dump=json`.

use std::io::BufRead;

use anyhow::{Context, Result};
use haloscope_scoping::program::Kind;
use serde::Deserialize;

/// A declaration is the user's if one of its first few locations is.
const LOCATIONS_SEEN: usize = 6;
/// How much further a node is indented than its parent.
const STEP: usize = 4;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub id: String,
    pub kind: String,
    pub name: String,
    pub mangled_name: String,
    pub range: Range,
    #[serde(rename = "type")]
    pub type_: Type,
    pub value_category: String,
    pub value: serde_json::Value,
    pub opcode: String,
    pub cast_kind: String,
    pub storage_class: String,
    pub tag_used: String,
    pub tls: String,
    pub init: String,
    pub is_postfix: bool,
    pub is_arrow: bool,
    pub is_implicit: bool,
    pub is_bitfield: bool,
    pub has_else: bool,
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
    pub ctor_type: Type,
    pub referenced_decl: Option<Box<Node>>,
    pub referenced_member_decl: String,
    pub previous_decl: String,
    pub target_label_decl_id: String,
    pub decl_id: String,
    #[serde(skip)]
    pub inner: Vec<Node>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Range {
    pub begin: Position,
    pub end: Position,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    pub offset: usize,
    /// The file, as an index, and the line. [`read`] adds this.
    pub at: (usize, u32),
    /// Where the macro that made it is used.
    pub expansion_loc: Option<Box<Position>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Type {
    qual_type: String,
    desugared_qual_type: Option<String>,
}

pub struct Tree {
    pub files: Vec<String>,
    pub declarations: Vec<Node>,
}

/// Keeps the user's declarations only: those of the C++ library run to hundreds of megabytes.
///
/// clang leaves out a location's file and line where they repeat the last ones printed, so these
/// are followed through all the text.
pub fn read(mut dump: impl BufRead) -> Result<Tree> {
    let mut tree = Tree { files: Vec::new(), declarations: Vec::new() };
    let (mut text, mut open) = (String::new(), Vec::<Open>::new());
    let (mut file, mut line, mut is_users_file) = (0, String::from("0"), false);
    let (mut locations, mut is_users, mut follows_offset) = (0, false, false);
    while dump.read_line(&mut text).context("cannot read clang's syntax tree")? > 0 {
        let field = text.trim_ascii();
        let indent = text.len() - text.trim_ascii_start().len();
        let value = |name| field.strip_prefix(name).map(|rest: &str| rest.trim_end_matches(','));
        let is_location = field.starts_with("\"col\": ");
        if let Some(name) = value("\"file\": ").filter(|_| follows_offset) {
            let name: String = serde_json::from_str(name)?;
            is_users_file = haloscope_base::whose::is_user_source(&name);
            file = tree.files.iter().position(|known| *known == name).unwrap_or(tree.files.len());
            tree.files.extend((file == tree.files.len()).then_some(name));
        } else if let Some(number) = value("\"line\": ") {
            number.clone_into(&mut line);
        } else if is_location {
            is_users |= is_users_file && locations < LOCATIONS_SEEN;
            locations += 1;
        }
        follows_offset = field.starts_with("\"offset\": ");
        if indent >= STEP && (is_users || locations < LOCATIONS_SEEN) {
            if let Some(node) = open.last_mut().filter(|_| is_location) {
                node.fields += &format!("\"at\":[{file},{line}],");
            }
            tree.declarations.extend(take(&mut open, field, indent)?.filter(|_| is_users));
        }
        if indent == STEP && field.starts_with('}') {
            open.clear();
            (locations, is_users) = (0, false);
        }
        text.clear();
    }
    Ok(tree)
}

/// A node whose text has not ended. Each is decoded by itself, so that no tree is too deep.
#[derive(Default)]
struct Open {
    fields: String,
    inner: Vec<Node>,
    is_listing_inner: bool,
}

/// Takes in one line, and gives the declaration that it ends, if any.
fn take(open: &mut Vec<Open>, field: &str, indent: usize) -> Result<Option<Node>> {
    let expects_node = open.last().is_none_or(|parent| parent.is_listing_inner);
    if expects_node && field.starts_with('{') {
        open.push(Open::default());
    }
    let own_indent = STEP * open.len();
    let Some(node) = open.last_mut() else { return Ok(None) };
    if indent == own_indent + STEP / 2 {
        node.is_listing_inner = ["\"inner\": [", "\"array_filler\": ["].contains(&field);
    }
    if indent != own_indent || !field.contains('}') {
        node.fields += field;
        return Ok(None);
    }
    let Open { fields, inner, .. } = open.pop().expect("it is the last");
    let decoded = serde_json::from_str(&(fields + field.trim_end_matches(',')));
    let node = Node { inner, ..decoded.context("clang's syntax tree has an unknown form")? };
    match open.last_mut() {
        Some(parent) => parent.inner.push(node),
        None => return Ok(Some(node)),
    }
    Ok(None)
}

impl Node {
    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind
    }

    /// An absent part, such as the condition of `for (;;)`, has no kind.
    pub fn part(&self, index: usize) -> &Node {
        static ABSENT: std::sync::LazyLock<Node> = std::sync::LazyLock::new(Node::default);
        self.inner.get(index).unwrap_or(&ABSENT)
    }

    /// What follows the callee of a call.
    pub fn arguments(&self) -> &[Node] {
        self.inner.get(1..).unwrap_or_default()
    }

    pub fn is_place(&self) -> bool {
        matches!(self.value_category.as_str(), "lvalue" | "xvalue")
    }

    /// Without parentheses and conversions.
    pub fn bare(&self) -> &Node {
        let wraps =
            self.is("ParenExpr") || self.is("ExprWithCleanups") || !self.cast_kind.is_empty();
        if wraps { self.part(0).bare() } else { self }
    }

    pub fn body(&self) -> Option<&Node> {
        self.inner.iter().find(|part| part.is("CompoundStmt") || part.is("CXXTryStmt"))
    }

    pub fn is_function(&self) -> bool {
        let kinds = [
            "FunctionDecl",
            "CXXMethodDecl",
            "CXXConstructorDecl",
            "CXXDestructorDecl",
            "CXXConversionDecl",
        ];
        kinds.contains(&self.kind.as_str())
    }
}

impl Position {
    pub fn in_file(&self) -> &Position {
        self.expansion_loc.as_deref().unwrap_or(self)
    }
}

impl Type {
    pub fn text(&self) -> &str {
        self.desugared_qual_type.as_deref().unwrap_or(&self.qual_type)
    }

    /// What follows the last template argument.
    fn tail(&self) -> &str {
        self.text().rsplit('>').next().unwrap_or_default()
    }

    pub fn is_reference(&self) -> bool {
        self.tail().trim_end_matches("__restrict").ends_with('&') || self.tail().contains("(&)")
    }

    pub fn is_restricted(&self) -> bool {
        let outermost = self.tail().rsplit(['*', '&']).next().unwrap_or_default();
        outermost.contains("restrict")
    }

    pub fn is_constant(&self) -> bool {
        self.text().starts_with("const ") && self.kind() != Kind::Pointer
    }

    /// The class's name, without qualifiers and template arguments.
    pub fn class(&self) -> &str {
        let name = self.text().split('<').next().unwrap_or_default();
        name.trim_end_matches([' ', '*', '&']).rsplit(' ').next().unwrap_or_default()
    }

    /// An array's extents, as written.
    pub fn extents(&self) -> Vec<&str> {
        match self.tail().split_once('[') {
            Some((element, rest)) if !element.ends_with(')') => {
                rest.trim_end_matches(']').split("][").collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn kind(&self) -> Kind {
        let element = self.tail().split('[').next().unwrap_or_default();
        let has = |words: &[&str]| element.split([' ', '&']).any(|word| words.contains(&word));
        if element.contains('*') {
            Kind::Pointer
        } else if has(&["float", "double"]) {
            Kind::Real
        } else if has(&["char", "short", "bool", "_Bool"]) {
            Kind::Narrow
        } else if has(&["int", "long", "unsigned", "enum"]) {
            Kind::Integer
        } else {
            Kind::Other
        }
    }
}
