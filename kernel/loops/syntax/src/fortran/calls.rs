//! Calls of the program's procedures and of the language's own.

use haloscope_fortran::tokens::split;
use haloscope_scoping::program::{Call, Expression, Kind, LIBRARY, Operator};

use super::Lowering;
use super::expressions::kind_of;
use super::symbols::Symbol;
use crate::{KEEPS_STATE, forbidden, is_among, operation, runtime_call};

const STATEFUL: &str = "random_number random_seed rand irand ran srand";
const INQUIRIES: &str = "size lbound ubound shape allocated associated present kind len huge tiny epsilon precision digits";
const WHOLE: &str =
    "int nint floor ceiling ifix idint idnint count ichar iachar index len_trim maxloc minloc";
/// Their result has the type of their first argument.
const GENERIC: &str = "abs iabs mod modulo sign isign dim merge sum product maxval minval ishft shiftl shiftr not dot_product";
/// These are not worked out in the program's own code.
const IN_LIBRARY: &str = "matmul transpose reshape pack unpack spread cshift eoshift maxloc minloc findloc norm2 transfer trim index len_trim";

/// With its keyword, if it has one.
fn argument(tokens: &[String]) -> (Option<&str>, &[String]) {
    match tokens {
        [keyword, sign, value @ ..] if sign == "=" => (Some(keyword), value),
        _ => (None, tokens),
    }
}

impl Lowering<'_> {
    pub(super) fn call(&mut self, name: &str, arguments: &[String]) -> Expression {
        let (line, given) = (self.line, split(arguments, ","));
        let Some((symbol, owner)) = self.symbol(name) else { return self.intrinsic(name, &given) };
        let mut specifics: Vec<_> = symbol
            .specifics
            .iter()
            .filter_map(|each| self.definition(each, symbol, &owner))
            .collect();
        let is_complete = specifics.len() == symbol.specifics.len();
        specifics.extend(
            self.definition(&symbol.name, symbol, &owner).filter(|_| symbol.specifics.is_empty()),
        );
        specifics.retain(|path| {
            is_complete && self.procedure(path).is_some_and(|it| it.formals.len() >= given.len())
        });
        // Which of a generic name's procedures is meant is not worked out: any may be.
        let calls = specifics.iter().map(|path| self.call_of(name, path, &given));
        if let Some(call) = calls.reduce(|one, other| {
            Expression::Select(Box::new([Expression::opaque(Vec::new()), one, other]))
        }) {
            return call;
        }
        let is_constructor = symbol.specifics == [name];
        if (symbol.has("INTRINSIC-PROC") || symbol.has("INTRINSIC") || is_constructor)
            && !symbol.has("SUBROUTINE")
            && !is_among(STATEFUL, name)
        {
            return self.intrinsic(name, &given);
        }
        let arguments: Vec<_> =
            given.iter().map(|each| self.passed(argument(each).1, None)).collect();
        match runtime_call(name, line, &arguments) {
            Some(known) => known,
            None if is_among(STATEFUL, name) => {
                forbidden(format!("calls `{name}`, {KEEPS_STATE}"), line, arguments)
            }
            None => Expression::Call(Call {
                key: String::new(),
                name: name.to_owned(),
                arguments,
                kind: symbol.kind(),
                line,
            }),
        }
    }

    /// The path of the procedure, if its source is here.
    fn definition(&self, name: &str, seen: &Symbol, owner: &str) -> Option<String> {
        let inside = format!("{}/{name}", seen.module().unwrap_or(owner));
        let is_external = !seen.has("INTRINSIC-PROC") && !seen.has("STATEMENT-PROC");
        let paths = [Some(inside), is_external.then(|| name.to_owned())].into_iter().flatten();
        paths
            .filter(|_| !seen.has("DUMMY") && !seen.has("PROC-POINTER"))
            .find(|path| self.tables.contains_key(path))
    }

    fn call_of(&mut self, name: &str, path: &str, given: &[&[String]]) -> Expression {
        let procedure = self.procedure(path).expect("only procedures with a symbol are called");
        let symbols = &self.tables[path].symbols;
        let mut arguments = vec![Expression::opaque(Vec::new()); procedure.formals.len()];
        for (position, (keyword, value)) in given.iter().map(|each| argument(each)).enumerate() {
            let by_keyword =
                procedure.formals.iter().position(|formal| Some(formal.as_str()) == keyword);
            let position = by_keyword.unwrap_or(position);
            arguments[position] = self.passed(value, symbols.get(&procedure.formals[position]));
        }
        let kind = symbols.get(&procedure.result).unwrap_or(procedure).kind();
        Expression::Call(Call {
            key: path.to_owned(),
            name: name.to_owned(),
            arguments,
            kind,
            line: self.line,
        })
    }

    pub(super) fn passed(&mut self, tokens: &[String], dummy: Option<&Symbol>) -> Expression {
        let dummy_has = |attribute| dummy.is_some_and(|dummy| dummy.has(attribute));
        match self.designator(tokens).filter(|_| !dummy_has("VALUE")) {
            Some(actual) => Expression::Address(
                actual.pointer.filter(|_| dummy_has("POINTER")).unwrap_or(actual.place),
            ),
            // A procedure, whose call will not be followed.
            None if tokens.len() == 1
                && self.symbol(&tokens[0]).is_some_and(|(it, _)| it.has("PROCEDURE"))
                && self.named(&tokens[0]).is_none() =>
            {
                Expression::opaque(Vec::new())
            }
            None => self.value(tokens),
        }
    }

    fn intrinsic(&mut self, name: &str, given: &[&[String]]) -> Expression {
        if is_among(INQUIRIES, name)
            && let Some(answer) = self.inquiry(name, given)
        {
            return answer;
        }
        let values: Vec<_> = given.iter().map(|each| self.value(argument(each).1)).collect();
        let has_keywords = given.iter().any(|each| argument(each).0.is_some());
        if let ("merge", [yes, no, mask], false) = (name, &values[..], has_keywords)
            && let extreme @ Expression::Binary(..) =
                Expression::select(mask.clone(), yes.clone(), no.clone())
        {
            return extreme;
        }
        let operator = match name {
            "max" | "max0" | "amax1" | "dmax1" => Some(Operator::Max),
            "min" | "min0" | "amin1" | "dmin1" => Some(Operator::Min),
            "iand" => Some(Operator::BitAnd),
            "ior" => Some(Operator::BitOr),
            "ieor" => Some(Operator::BitXor),
            _ => None,
        };
        let kind = match values.first() {
            Some(first) if is_among(GENERIC, name) => kind_of(first),
            _ if is_among(WHOLE, name) || is_among(INQUIRIES, name) => Kind::Integer,
            _ => Kind::Real,
        };
        match operator {
            Some(operator) if !values.is_empty() => values
                .into_iter()
                .reduce(|a, b| Expression::binary(operator, a, b))
                .expect("there are values"),
            _ if is_among(IN_LIBRARY, name)
                || (values.len() > 1
                    && is_among("sum product maxval minval count any all", name)) =>
            {
                Expression::Pure(
                    name.to_owned(),
                    kind,
                    vec![Expression::Pure(LIBRARY.into(), Kind::Other, values)],
                )
            }
            _ => Expression::Pure(name.to_owned(), kind, values),
        }
    }

    /// These look at an array's shape, and not at its elements.
    fn inquiry(&mut self, name: &str, given: &[&[String]]) -> Option<Expression> {
        let array = self.designator(argument(given.first()?).1)?;
        let others: Vec<_> = given[1..].iter().map(|each| self.value(argument(each).1)).collect();
        let bound =
            |dimension, side| Expression::Bound { array: array.place.clone(), dimension, side };
        let dimension = match others[..] {
            [Expression::Integer(dimension @ 1..)] => Some(dimension as usize - 1),
            [] if name == "size" && array.symbol.shape.rank == 1 => Some(0),
            _ => None,
        };
        Some(match (name, dimension.filter(|_| array.place.whole().is_some())) {
            ("lbound", Some(dimension)) => bound(dimension, 0),
            ("ubound", Some(dimension)) => bound(dimension, 1),
            ("size", Some(dimension)) => {
                let span = operation("-", Kind::Integer, bound(dimension, 1), bound(dimension, 0));
                operation("+", Kind::Integer, span, Expression::Integer(1))
            }
            _ => {
                let kind = if is_among("huge tiny epsilon", name) {
                    array.symbol.kind()
                } else {
                    Kind::Integer
                };
                Expression::Pure(
                    name.to_owned(),
                    kind,
                    vec![Expression::opaque([others, vec![bound(0, 0)]].concat())],
                )
            }
        })
    }
}
