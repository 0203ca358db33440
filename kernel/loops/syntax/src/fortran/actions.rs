//! Statements that stand alone.

use haloscope_fortran::tokens::{bracketed, find, is_name, outer, split};
use haloscope_scoping::Node;
use haloscope_scoping::program::{Expression, Kind, LIBRARY, RETURN, Statement, Step};

use super::constructs::{DECLARATIONS, perhaps};
use super::expressions::Designated;
use super::{Construct, Lowering, is_assignment, starts};
use crate::{ENDS, PRINTS, forbidden, is_among, not_followed};

const INPUT_AND_OUTPUT: &str = "print write read open close inquire rewind backspace flush endfile";

impl Lowering<'_> {
    pub(super) fn simple(&mut self, tokens: &[String], out: &mut Vec<Statement>) {
        let (line, word) = (self.line, tokens[0].as_str());
        let done = match (word, bracketed(&tokens[1..])) {
            _ if is_assignment(tokens) => self.assignment(tokens),
            ("if" | "where", Some((condition, action @ [first, ..]))) if is_name(first) => {
                let (mut condition, mut yes) = (self.value(condition), Vec::new());
                if word == "where" {
                    condition = Expression::opaque(vec![condition]);
                }
                let spelt_out = ["go".to_owned(), "to".to_owned()];
                self.simple(
                    &if first == "goto" {
                        [&spelt_out, &action[1..]].concat()
                    } else {
                        action.to_vec()
                    },
                    &mut yes,
                );
                return out.push(Statement::If(condition, yes, Vec::new()));
            }
            ("go", _) if tokens.len() == 3 && !is_name(&tokens[2]) => {
                return self.jumps(&tokens[2..], false, out);
            }
            ("go" | "if", _) => {
                out.extend(
                    self.mentioned(tokens, Expression::Load).into_iter().map(Statement::Evaluate),
                );
                let labels = if word == "go" {
                    tokens.get(2..).and_then(bracketed).map(|parts| parts.0)
                } else {
                    bracketed(&tokens[1..]).map(|parts| parts.1)
                };
                return self.jumps(labels.unwrap_or_default(), true, out);
            }
            ("exit" | "cycle", _) => {
                let is_meant = |each: &&Construct| {
                    tokens
                        .get(1)
                        .map_or(each.next.is_some(), |name| each.name.as_ref() == Some(name))
                };
                let construct = self.constructs.iter().rev().find(is_meant);
                let label = construct
                    .and_then(|each| if word == "exit" { Some(each.exit) } else { each.next });
                return out.push(Statement::Jump(label.unwrap_or(RETURN), line));
            }
            ("return", _) => return out.push(Statement::Jump(RETURN, line)),
            ("stop", _) if tokens.len() == 1 => forbidden(ENDS, line, Vec::new()),
            _ if word == "stop" || word == "error" || starts(tokens, &["call", "mpi_abort"]) => {
                let named = Expression::opaque(self.mentioned(tokens, Expression::Load));
                return out.extend([Statement::Evaluate(named), Statement::Fail]);
            }
            ("call", _) if tokens.len() > 1 => match bracketed(&tokens[2..]) {
                Some((arguments, [])) if self.symbol(&tokens[1]).is_some() => {
                    self.call(&tokens[1], arguments)
                }
                None if tokens.len() == 2 && self.symbol(&tokens[1]).is_some() => {
                    self.call(&tokens[1], &[])
                }
                _ => self.not_understood(&tokens[1..]),
            },
            ("allocate" | "deallocate" | "nullify", Some((objects, []))) => Expression::Sequence(
                split(objects, ",").into_iter().map(|object| self.allocation(object)).collect(),
            ),
            (_, control) if is_among(INPUT_AND_OUTPUT, word) => {
                let (control, items) = control.unwrap_or((&[], &tokens[1..]));
                if word == "write"
                    && let Some(stored) = self.write_to_string(control, items)
                {
                    return out.push(Statement::Evaluate(stored));
                }
                let mut named = self.mentioned(
                    items,
                    if word == "read" { Expression::Address } else { Expression::Load },
                );
                named.extend(self.mentioned(control, Expression::Address));
                let escapes = control
                    .windows(3)
                    .filter(|three| is_among("err end eor", &three[0]) && three[1] == "=");
                out.push(Statement::Evaluate(forbidden(PRINTS, line, named)));
                return escapes.for_each(|three| self.jumps(&three[2..], true, out));
            }
            _ if is_among(DECLARATIONS, word) => return,
            _ => self.not_understood(tokens),
        };
        out.push(Statement::Evaluate(done));
    }

    /// `write (text, format) items` only sets `text`, in code that a traced run does not see.
    fn write_to_string(&mut self, control: &[String], items: &[String]) -> Option<Expression> {
        let [unit, format] = split(control, ",")[..] else { return None };
        let text = self.designator(unit).filter(|it| it.symbol.type_.starts_with("CHARACTER"))?;
        let is_one_string =
            text.place.steps.iter().filter(|step| matches!(step, Step::Index(_))).count()
                >= text.symbol.shape.rank;
        // An implied loop sets its index, which may be anyone's.
        if !is_one_string || find(format, "=").is_some() || items.iter().any(|token| token == "=") {
            return None;
        }
        let read = split(items, ",").into_iter().chain([format]);
        let read = read.filter(|item| !item.is_empty() && *item != ["*"]);
        let value = Expression::opaque(read.map(|item| self.value(item)).collect());
        Some(Expression::Pure(
            LIBRARY.into(),
            Kind::Other,
            vec![Expression::assign(text.place, value)],
        ))
    }

    /// To each statement number among the tokens.
    fn jumps(&mut self, tokens: &[String], is_conditional: bool, out: &mut Vec<Statement>) {
        for number in tokens.iter().filter_map(|token| token.parse().ok()) {
            let jump = Statement::Jump(self.numbered(number), self.line);
            out.push(if is_conditional { perhaps(vec![jump], Vec::new()) } else { jump });
        }
    }

    fn assignment(&mut self, tokens: &[String]) -> Expression {
        let sign = find(tokens, "=").or(find(tokens, "=>")).expect("it is an assignment");
        let right = &tokens[sign + 1..];
        match self.designator(&tokens[..sign]) {
            Some(left)
                if tokens[sign] == "="
                    && left.symbol.record().is_some()
                    && self.defines_operators =>
            {
                let both = vec![Expression::Address(left.place), self.value(right)];
                not_followed("an assignment that the program may define", self.line, both)
            }
            Some(left) if tokens[sign] == "=" => Expression::assign(left.place, self.value(right)),
            Some(Designated { pointer: Some(pointer), symbol, .. }) => {
                let mut target = self.passed(right, None);
                if let (Expression::Address(place), 1..) = (&mut target, symbol.shape.rank) {
                    // Which of the target's elements a subscript of the pointer means is not tracked.
                    place.steps.push(Step::Anywhere);
                }
                Expression::assign(pointer, target)
            }
            None if self.symbol(&tokens[0]).is_some_and(|(it, _)| it.has("STATEMENT-PROC")) => {
                Expression::opaque(Vec::new())
            }
            _ => self.not_understood(tokens),
        }
    }

    fn allocation(&mut self, object: &[String]) -> Expression {
        if let [_, sign, value @ ..] = object
            && sign == "="
        {
            return match self.designator(value).filter(|_| is_among("stat errmsg", &object[0])) {
                Some(status) => Expression::assign(status.place, Expression::opaque(Vec::new())),
                None => self.value(value),
            };
        }
        let end = outer(object).next_back().map_or(0, |at| at + 1);
        let sizes = self.mentioned(&object[end..], Expression::Load);
        match self.designator(&object[..end]) {
            Some(named) => {
                let mut place = named.pointer.unwrap_or(named.place);
                while place.steps.pop_if(|step| matches!(step, Step::Section(_))).is_some() {}
                if let (Some(array), Some((bounds, _))) = (place.whole(), bracketed(&object[end..]))
                {
                    let bounds = split(bounds, ",").into_iter().map(|dimension| {
                        match split(dimension, ":")[..] {
                            [lower, upper] => [self.value(lower), self.value(upper)],
                            _ => [Expression::Integer(1), self.value(dimension)],
                        }
                    });
                    let is_plain = |bound: &Expression| {
                        let is_indexed = |node| matches!(node, Node::Expression(part) if part.place().is_some_and(|place| place.whole().is_none()));
                        !bound.may_have_effects() && !Node::Expression(bound).any(is_indexed)
                    };
                    let bounds: Vec<_> = bounds.collect();
                    if bounds.iter().flatten().all(is_plain) {
                        self.builder.program.variables[array].allocated = bounds;
                    }
                }
                Expression::assign(place, Expression::Allocate(sizes))
            }
            None => self.not_understood(object),
        }
    }
}
