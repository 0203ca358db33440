//! Tells statements apart, and names the pieces of those that CUDA Fortran extends.

use super::{Argument, Bracket, Expression, Line, LineKind, Part, Place, Term};

const TYPES: &str = "integer real complex logical character double doubleprecision doublecomplex \
                     byte type class procedure";
/// Statements that give attributes to a list of names.
const ATTRIBUTES: &str = "attributes dimension allocatable pointer target value volatile optional \
                          external public private";
const SPECIFICATIONS: &str = "implicit import intent intrinsic save data common equivalence \
    namelist parameter format enum enumerator sequence contiguous protected asynchronous bind \
    generic final include entry";
const SCOPES: &str = "subroutine function program module submodule procedure interface type block \
                      blockdata associate select";

#[derive(Clone, Debug)]
pub struct Statement {
    pub place: Place,
    pub label: Option<u32>,
    /// Such as `outer: `, or empty.
    pub construct: String,
    /// As it was typed, after its label and construct name.
    pub text: String,
    pub terms: Expression,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Verbatim,
    /// Its brackets or quotes do not match.
    Malformed,
    Directive,
    Program,
    /// With a submodule's parent.
    Module {
        name: String,
        parent: Option<String>,
    },
    Procedure(Heading),
    /// With its generic name.
    Interface(String),
    Type(String),
    Contains,
    /// Closes a scope. `end if` is a clause.
    End,
    Use(Use),
    Declaration(Declaration),
    Specification,
    Assignment {
        target: Expression,
        value: Expression,
    },
    Launch(Launch),
    /// The one-line form.
    If {
        condition: Expression,
        action: Box<Statement>,
    },
    Do {
        last_label: Option<u32>,
    },
    EndDo,
    /// `block`, `associate` or `select`, with the names that it brings in.
    Construct(Vec<String>),
    /// Opens a `where` or `forall` block, which can hold nothing but assignments.
    Masked,
    EndMasked,
    /// `else`, `case`, `end if` and others before which no statement can be put.
    Clause,
    Action,
}

#[derive(Clone, Debug)]
pub struct Heading {
    pub prefixes: Vec<Term>,
    pub name: String,
    pub dummies: Vec<String>,
    /// From `subroutine` or `function` on.
    pub rest: Expression,
}

#[derive(Clone, Debug)]
pub struct Use {
    pub module: String,
    pub only: bool,
    /// Each local name with the module's.
    pub names: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    /// Empty in a statement that only gives attributes.
    pub of_type: Expression,
    pub attributes: Vec<Part>,
    pub entities: Vec<Entity>,
}

#[derive(Clone, Debug)]
pub struct Entity {
    pub part: Part,
    /// Its length and first value.
    pub rest: Expression,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: String,
    pub configuration: Vec<Argument>,
    pub arguments: Vec<Argument>,
}

fn among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn names(list: &[Argument]) -> Vec<String> {
    list.iter().map(|argument| argument.value.name().to_owned()).collect()
}

impl Statement {
    pub fn parse(line: Line) -> Statement {
        let digits = line.text.find(|it: char| !it.is_ascii_digit()).unwrap_or(0);
        let label = line.text[..digits].parse().ok();
        let mut text = line.text[digits..].trim_start();
        let mut construct = String::new();
        if let Some((name, rest)) = text.split_once(':')
            && name.trim().chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
            && !rest.starts_with(':')
        {
            (construct, text) = (format!("{name}: "), rest.trim_start());
        }
        let parsed = Expression::parse(text);
        let kind = match (line.kind, &parsed) {
            (LineKind::Comment, _) => Kind::Verbatim,
            (_, None) => Kind::Malformed,
            (LineKind::Directive, _) => Kind::Directive,
            (LineKind::Code, Some(terms)) => classify(&terms.0, &line.place),
        };
        let (text, terms) = (text.to_owned(), parsed.unwrap_or_default());
        Statement { place: line.place, label, construct, text, terms, kind }
    }

    /// The word that it starts with, unless that is a variable's name.
    pub fn keyword(&self) -> &str {
        if matches!(self.kind, Kind::Assignment { .. }) { "" } else { self.terms.name() }
    }
}

fn classify(terms: &[Term], place: &Place) -> Kind {
    let Some((first, rest)) = terms.split_first() else { return Kind::Malformed };
    let (word, list) = (first.name(), first.part().map_or(&[][..], Part::list));
    let next = rest.first().map_or("", Term::name);
    if rest.first().is_some_and(|mark| mark.is("=")) {
        let (target, value) = (Expression(vec![first.clone()]), Expression(rest[1..].to_vec()));
        return Kind::Assignment { target, value };
    }
    if rest.first().is_some_and(|mark| mark.is("=>")) {
        return Kind::Action;
    }
    if let Some(closed) = word.strip_prefix("end") {
        return match if closed.is_empty() { next } else { closed } {
            "do" => Kind::EndDo,
            "where" | "forall" => Kind::EndMasked,
            "file" => Kind::Action,
            "enum" => Kind::Specification,
            closed if closed.is_empty() || among(SCOPES, closed) => Kind::End,
            _ => Kind::Clause,
        };
    }
    if let Some(heading) = heading(terms) {
        return Kind::Procedure(heading);
    }
    match (word, next) {
        ("program", _) => Kind::Program,
        ("module", "procedure") => Kind::Specification,
        ("module", _) | ("block", "data") | ("blockdata", _) => {
            Kind::Module { name: next.to_owned(), parent: None }
        }
        ("submodule", _) => Kind::Module { name: next.to_owned(), parent: names(list).pop() },
        ("interface", _) | ("abstract", "interface") => Kind::Interface(next.to_owned()),
        ("contains", _) => Kind::Contains,
        ("use", _) => Kind::Use(use_of(rest)),
        ("type" | "class", "is" | "default") if list.is_empty() => Kind::Clause,
        ("type", _) if list.is_empty() => {
            Kind::Type(terms.last().map_or("", Term::name).to_owned())
        }
        ("else" | "elseif" | "elsewhere" | "case" | "rank", _) => Kind::Clause,
        ("block", _) => Kind::Construct(Vec::new()),
        ("associate" | "select" | "selectcase" | "selecttype", _) => {
            let list = terms.last().and_then(Term::part).map_or(&[][..], Part::list);
            let bound = list.iter().filter(|argument| argument.value.has("=>"));
            Kind::Construct(bound.map(|argument| argument.value.name().to_owned()).collect())
        }
        ("where" | "forall", _) if rest.is_empty() => Kind::Masked,
        ("do" | "dowhile", _) => {
            Kind::Do { last_label: rest.first().and_then(|it| it.to_string().parse().ok()) }
        }
        ("if", "then") if rest.len() == 1 => Kind::Action,
        ("if", _) if list.len() == 1 && matches!(rest, [Term::Reference(_), ..]) => {
            one_line_if(&list[0].value, rest, place)
        }
        ("call", _) => launch(rest).map_or(Kind::Action, Kind::Launch),
        _ if among(TYPES, word) || among(ATTRIBUTES, word) => {
            declaration(terms).map_or(Kind::Specification, Kind::Declaration)
        }
        _ if among(SPECIFICATIONS, word) => Kind::Specification,
        _ => Kind::Action,
    }
}

fn one_line_if(condition: &Expression, action: &[Term], place: &Place) -> Kind {
    let (terms, kind) = (Expression(action.to_vec()), classify(action, place));
    let (place, construct, text) = (place.clone(), String::new(), terms.to_string());
    let action = Statement { place, label: None, construct, text, terms, kind }.into();
    Kind::If { condition: condition.clone(), action }
}

fn heading(terms: &[Term]) -> Option<Heading> {
    let at = terms.iter().position(|term| ["subroutine", "function"].contains(&term.name()))?;
    let named = terms.get(at + 1)?.part()?;
    let is_prefix = |term: &Term| !term.is("::") && !term.is(",") && !term.is("=");
    terms[..at].iter().all(is_prefix).then(|| Heading {
        prefixes: terms[..at].to_vec(),
        name: named.name.clone(),
        dummies: names(named.list()),
        rest: Expression(terms[at..].to_vec()),
    })
}

fn use_of(terms: &[Term]) -> Use {
    let terms = &terms[terms.iter().position(|term| term.is("::")).map_or(0, |at| at + 1)..];
    let colon = terms.iter().position(|term| term.is(":"));
    let items = terms.get(colon.unwrap_or(1) + 1..).unwrap_or_default().split(|it| it.is(","));
    let pair = |item: &[Term]| Some((item.first()?.name().into(), item.last()?.name().into()));
    Use {
        module: terms.first().map_or("", Term::name).to_owned(),
        only: colon.is_some(),
        names: items.filter_map(pair).collect(),
    }
}

fn declaration(terms: &[Term]) -> Option<Declaration> {
    let typed = among(TYPES, terms[0].name());
    let head = match terms.iter().position(|term| term.is("::")) {
        Some(colons) => colons,
        None if terms[0].name() == "double" => 2,
        None if terms.get(1).is_some_and(|term| term.is("*")) => 3,
        None => 1,
    };
    let mut pieces = terms.get(..head)?.split(|term| term.is(","));
    let of_type = Expression(if typed { pieces.next()?.to_vec() } else { Vec::new() });
    let attributes = pieces.map(|piece| piece.first()?.part().cloned()).collect::<Option<_>>()?;
    let entities = &terms[head..][usize::from(terms.get(head).is_some_and(|it| it.is("::")))..];
    let entity = |terms: &[Term]| {
        Some(Entity { part: terms.first()?.part()?.clone(), rest: Expression(terms[1..].to_vec()) })
    };
    let entities = entities.split(|term| term.is(",")).map(entity).collect::<Option<_>>()?;
    Some(Declaration { of_type, attributes, entities })
}

fn launch(terms: &[Term]) -> Option<Launch> {
    let [Term::Reference(kernel), Term::Group(Bracket::Chevrons, configuration), rest @ ..] = terms
    else {
        return None;
    };
    let arguments = match rest {
        [] => Vec::new(),
        [Term::Group(Bracket::Round, arguments)] => arguments.clone(),
        _ => return None,
    };
    Some(Launch { kernel: kernel.to_string(), configuration: configuration.clone(), arguments })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_are_not_reserved() {
        for (text, expected) in [
            ("shared(i) = device", "Assignment"),
            ("end = 3", "Assignment"),
            ("real function", "Declaration"),
            ("real*8 Function f(x)", "Procedure"),
            ("Attributes(Global) Subroutine k", "Procedure"),
            ("attributes(device) a, b", "Declaration"),
            ("type(dim3) grid", "Declaration"),
            ("type, extends(a) :: b", "Type"),
            ("type is (real)", "Clause"),
            ("if (a) then", "Action"),
            ("if (a) then = 1", "If"),
            ("if (a) p%x = 1", "If"),
            ("10 outer: do 20 i = 1, 2", "Do"),
            ("call k<<<1, 2>>>", "Launch"),
            ("endsubroutine", "End"),
        ] {
            let parsed = Statement::parse(crate::syntax::read("a", text, &|_| None).remove(0));
            let kind = format!("{:?}", parsed.kind);
            assert_eq!(kind.split(['(', ' ']).next(), Some(expected), "{text}");
        }
    }
}
