//! Constructs that hold other statements. Declarations are passed over.

use haloscope_fortran::tokens::{Sentence, bracketed, find, split};
use haloscope_scoping::program::{Expression, Kind, Label, Statement, Storage, Variable};

use super::names::Named;
use super::symbols::Symbol;
use super::{Construct, Lowering, is_assignment, starts};
use crate::is_among;

pub const DECLARATIONS: &str = "use import implicit integer real double doubleprecision complex logical character byte \
    type class procedure parameter dimension allocatable pointer target save data common equivalence external \
    intrinsic intent optional public private protected namelist format include value volatile contiguous bind \
    sequence asynchronous continue end";

pub fn perhaps(statements: Vec<Statement>, otherwise: Vec<Statement>) -> Statement {
    Statement::If(Expression::opaque(Vec::new()), statements, otherwise)
}

impl<'a> Lowering<'a> {
    pub(super) fn numbered(&mut self, number: u32) -> Label {
        let fresh = self.builder.label();
        *self.labels.entry(number).or_insert(fresh)
    }

    /// Places the next statement's label, if it has one.
    pub(super) fn statement_label(&mut self, out: &mut Vec<Statement>) {
        if let Some(number) = self.rest.first().and_then(|next| next.label) {
            out.push(Statement::Label(self.numbered(number)));
        }
    }

    /// Statements up to one that starts in one of these ways, which is left.
    fn until(&mut self, ends: &[&[&str]]) -> Vec<Statement> {
        let mut block = Vec::new();
        while !self.rest.is_empty() && !ends.iter().any(|words| self.is_at(words)) {
            self.statement(&mut block);
        }
        block
    }

    /// Takes the `end` of a construct.
    pub(super) fn close(&mut self, out: &mut Vec<Statement>) {
        self.statement_label(out);
        self.take();
    }

    pub(super) fn statement(&mut self, out: &mut Vec<Statement>) {
        self.statement_label(out);
        let Some(sentence) = self.take() else { return };
        let (name, tokens) = match &sentence.tokens[..] {
            [name, colon, rest @ ..] if colon == ":" && !rest.is_empty() => {
                (Some(name.clone()), rest)
            }
            tokens => (None, tokens),
        };
        let exit = self.builder.label();
        self.constructs.push(Construct { name, exit, next: None });
        let outer_names = self.locals.len();
        let after_brackets = bracketed(&tokens[1..]).map(|(_, after)| after);
        match tokens[0].as_str() {
            _ if is_assignment(tokens) => self.simple(tokens, out),
            "do" => self.repetition(sentence, &tokens[1..], exit, out),
            "if" if after_brackets.is_some_and(|after| after == ["then"]) => {
                self.branches(&tokens[1..], out);
                self.close(out);
            }
            "select" => self.selection(tokens, out),
            "where" if after_brackets == Some(&[]) => {
                while !self.rest.is_empty() && !self.is_at(&["end", "where"]) {
                    let header = if out.is_empty() || !self.is_at(&["else"]) {
                        tokens
                    } else {
                        &self.take().expect("it is there").tokens
                    };
                    let masks = self.mentioned(header, Expression::Load);
                    let masked = self.until(&[&["else", "where"], &["end", "where"]]);
                    out.push(Statement::If(Expression::opaque(masks), masked, Vec::new()));
                }
                self.close(out);
            }
            "block" | "associate" => {
                self.open_scope(tokens, out);
                out.extend(self.until(&[&["end", &tokens[0]]]));
                self.close(out);
            }
            "interface" | "abstract" => self.pass_over("interface"),
            "enum" => self.pass_over("enum"),
            "type" if after_brackets.is_none() => self.pass_over("type"),
            _ => self.simple(tokens, out),
        }
        self.locals.truncate(outer_names);
        if self
            .constructs
            .pop()
            .is_some_and(|construct| construct.name.is_some() && construct.next.is_none())
        {
            out.push(Statement::Label(exit));
        }
    }

    fn pass_over(&mut self, construct: &str) {
        while let Some(sentence) =
            self.take().filter(|next| !starts(&next.tokens, &["end", construct]))
        {
            if construct == "interface" && starts(&sentence.tokens, &["interface"]) {
                self.pass_over(construct);
            }
        }
    }

    /// `tokens` starts at the condition.
    fn branches(&mut self, tokens: &[String], out: &mut Vec<Statement>) {
        let condition = self.value(bracketed(tokens).map_or(tokens, |(inside, _)| inside));
        let yes = self.until(&[&["else"], &["end", "if"]]);
        let mut no = Vec::new();
        if self.is_at(&["else"]) {
            match &self.take().expect("it is there").tokens[1..] {
                [word, rest @ ..] if word == "if" => self.branches(rest, &mut no),
                _ => no = self.until(&[&["end", "if"]]),
            }
        }
        out.push(Statement::If(condition, yes, no));
    }

    fn selection(&mut self, tokens: &[String], out: &mut Vec<Statement>) {
        out.push(Statement::Evaluate(match starts(tokens, &["select", "case"]) {
            true => self.value(&tokens[2..]),
            false => self.not_understood(tokens),
        }));
        let ends: [&[&str]; 6] = [
            &["case"],
            &["type", "is"],
            &["class", "is"],
            &["class", "default"],
            &["rank"],
            &["end", "select"],
        ];
        let (mut cases, mut default) = (Vec::new(), Vec::new());
        while !self.rest.is_empty() && !self.is_at(&["end", "select"]) {
            let is_default = self
                .take()
                .is_some_and(|case| case.tokens.get(1).is_some_and(|word| word == "default"));
            match self.until(&ends) {
                block if is_default => default = block,
                block => cases.push(block),
            }
        }
        out.extend(
            cases.into_iter().rev().fold(default, |others, case| vec![perhaps(case, others)]),
        );
        self.close(out);
    }

    fn open_scope(&mut self, tokens: &[String], out: &mut Vec<Statement>) {
        for pair in bracketed(&tokens[1..]).map_or(Vec::new(), |(inside, _)| split(inside, ",")) {
            let [name, _, target @ ..] = pair else { continue };
            let mut symbol = self.in_block(name).cloned().unwrap_or_default();
            if let Some(designated) = self.designator(target) {
                symbol.type_ = designated.symbol.type_;
            }
            let variable = self.builder.variable(Variable {
                name: name.clone(),
                kind: symbol.kind(),
                storage: Storage::Reference,
                dimensions: vec![[None, None]; symbol.shape.rank],
                takes_shape: true,
                is_unlisted: true,
                ..Variable::default()
            });
            out.push(Statement::Bind(variable, self.passed(target, None)));
            symbol.attributes.clear();
            self.locals.push((name.clone(), Named::Variable(variable, Box::new(symbol))));
        }
        let is_declaration = |next: &&Sentence| {
            let word = next.tokens[0].as_str();
            tokens[0] == "block"
                && is_among(DECLARATIONS, word)
                && word != "end"
                && !is_assignment(&next.tokens)
        };
        for declaration in self.rest.iter().take_while(is_declaration) {
            let tokens = &declaration.tokens;
            let after_type = bracketed(&tokens[1..]).map_or(&tokens[1..], |(_, after)| after);
            let entities = find(tokens, "::").map_or(after_type, |at| &tokens[at + 1..]);
            for name in split(entities, ",").into_iter().filter_map(<[String]>::first) {
                let Some(symbol) = self.in_block(name) else { continue };
                let named = self.declared(
                    name,
                    symbol,
                    &self.path.clone(),
                    &format!(" {}", declaration.line),
                );
                if let Named::Variable(variable, _) = named {
                    out.push(Statement::Declare(variable));
                }
                self.locals.push((name.clone(), named));
            }
            let sizes = self.mentioned(tokens, Expression::Load).into_iter();
            let sizes =
                sizes.filter(|size| size.place().is_some_and(|place| place.kind == Kind::Integer));
            out.extend(sizes.map(Statement::Evaluate));
        }
    }

    fn in_block(&self, name: &str) -> Option<&'a Symbol> {
        self.tables.get(&self.path)?.in_blocks.get(name)
    }
}
