//! The `do` construct in its forms.

use haloscope_fortran::tokens::{Sentence, bracketed, find, split};
use haloscope_scoping::program::{
    Anchors, Counter, Expression, Kind, Label, Loop, Statement, Variable,
};
use haloscope_scoping::{Node, walk};

use super::names::Named;
use super::symbols::Symbol;
use super::{Lowering, starts};

impl Lowering<'_> {
    pub(super) fn repetition(
        &mut self,
        sentence: &Sentence,
        mut header: &[String],
        exit: Label,
        out: &mut Vec<Statement>,
    ) {
        let (line, next) = (self.line, self.builder.label());
        self.constructs.last_mut().expect("the statement has one").next = Some(next);
        let end_label = header.first().and_then(|first| first.parse::<u32>().ok());
        header = &header[usize::from(end_label.is_some())..];
        header = header.strip_prefix(&[",".to_owned()]).unwrap_or(header);
        // Loops that end on the same statement each have their own idea of a jump to it.
        let outer_label = end_label.and_then(|number| self.labels.remove(&number));
        let is_concurrent = starts(header, &["concurrent"]) && find(header, "=").is_none();
        let (mut body, mut counters, mut trips) = (Vec::new(), Vec::new(), None);
        if is_concurrent {
            for control in
                bracketed(&header[1..]).map_or(Vec::new(), |(inside, _)| split(inside, ","))
            {
                let control = find(control, "::").map_or(control, |at| &control[at + 1..]);
                match find(control, "=") {
                    Some(_) => counters.extend(self.counter(control, ":", true)),
                    None => body.push(Statement::If(
                        self.value(control),
                        Vec::new(),
                        vec![Statement::Jump(next, line)],
                    )),
                }
            }
        } else if let Some(counter) =
            find(header, "=").and_then(|_| self.counter(header, ",", false))
        {
            let limits: Vec<_> =
                split(&header[2..], ",").into_iter().map(<[String]>::concat).collect();
            let step = limits.get(2).map_or("1", String::as_str);
            let is_plain = ![&counter.first, &counter.last, &counter.step]
                .iter()
                .any(|part| part.may_have_effects());
            trips =
                is_plain.then(|| format!("(({})-({})+({step}))/({step})", limits[1], limits[0]));
            counters.push(counter);
        } else if !header.is_empty() {
            body.push(Statement::If(
                self.value(&header[1..]),
                Vec::new(),
                vec![Statement::Jump(exit, line)],
            ));
        }
        self.last_label = None;
        while !self.rest.is_empty() && (end_label.is_none() || self.last_label != end_label) {
            if self.is_at(&["end", "do"]) {
                self.close(&mut body);
                break;
            }
            self.statement(&mut body);
        }
        body.push(Statement::Label(next));
        if let Some(number) = end_label {
            self.labels.remove(&number);
            self.labels.extend(outer_label.map(|label| (number, label)));
        }
        let anchors = (sentence.starts_its_line && !is_concurrent).then(|| Anchors::Fortran {
            header_end: sentence.last_line,
            is_fixed_form: self.source.fixed_form.is_some(),
            trips: trips.filter(|_| runs_to_its_end(&body)),
        });
        let mut built =
            Loop { line, last_line: self.last_line, counter: counters.pop(), body, exit, anchors };
        while let Some(counter) = counters.pop() {
            let inner = Loop { exit: self.builder.label(), ..built.clone() };
            built = Loop {
                counter: Some(counter),
                body: vec![Statement::Loop(Box::new(inner))],
                ..built
            };
        }
        out.push(Statement::Loop(Box::new(built)));
        out.extend(outer_label.filter(|_| self.last_label == end_label).map(Statement::Label));
    }

    /// `tokens` is `index = first, last[, step]`.
    fn counter(
        &mut self,
        tokens: &[String],
        separator: &str,
        is_declared: bool,
    ) -> Option<Counter> {
        let mut limits =
            split(tokens.get(2..)?, separator).into_iter().map(|limit| self.value(limit));
        let (first, last, step) =
            (limits.next()?, limits.next()?, limits.next().unwrap_or(Expression::Integer(1)));
        let name = &tokens[0];
        if is_declared {
            let variable = self.builder.variable(Variable {
                name: name.clone(),
                kind: Kind::Integer,
                ..Variable::default()
            });
            let symbol = Symbol { type_: "INTEGER 4".into(), ..Symbol::default() };
            self.locals.push((name.clone(), Named::Variable(variable, Box::new(symbol))));
        }
        Some(Counter {
            variable: self.designator(&tokens[..1])?.place.whole()?,
            is_declared,
            first,
            last,
            step,
        })
    }
}

/// Nothing in the body jumps out of it.
fn runs_to_its_end(body: &[Statement]) -> bool {
    let (mut targets, mut labels) = (Vec::new(), Vec::new());
    walk(body, |node| match node {
        Node::Statement(Statement::Jump(label, _)) => targets.push(*label),
        Node::Statement(Statement::Label(label)) => labels.push(*label),
        Node::Statement(Statement::Loop(inner)) => labels.push(inner.exit),
        _ => {}
    });
    targets.iter().all(|target| labels.contains(target))
}
