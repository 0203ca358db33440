//! Host code that nvfortran accepts and gfortran does not.

use super::Translator;
use crate::scopes::Form;
use crate::syntax::{Expression, Kind, Statement, Term};

/// On device data they take a `stream`.
const REDUCTIONS: [&str; 5] = ["sum", "minval", "maxval", "minloc", "maxloc"];

impl Translator {
    /// `None` if the statement can stay as it is.
    pub(super) fn standard_form(&self, statement: &Statement) -> Option<String> {
        let mut terms = statement.terms.clone();
        let module = match (&statement.kind, &self.scopes[self.scope].form) {
            (Kind::Use(used), _) => Some(&used.module),
            (Kind::Module { .. } | Kind::End, Form::Module(name)) => Some(name),
            _ => None,
        };
        match module.filter(|&name| self.scopes.namesakes.contains(name)) {
            Some(module) => {
                let named = terms.0.iter_mut().skip(1).find(|term| term.name() == module)?;
                *named = Term::Other(format!("{module}_module"));
            }
            None => self.drop_streams(&mut terms),
        }
        (terms != statement.terms).then(|| terms.to_string())
    }

    /// Work is done when it is asked for, whatever its stream.
    fn drop_streams(&self, expression: &mut Expression) {
        for term in &mut expression.0 {
            let lists = match term {
                Term::Reference(reference) => {
                    if let [call] = &mut reference.0[..]
                        && REDUCTIONS.contains(&call.name.as_str())
                        && self.find(&call.name).is_none()
                        && let Some(list) = call.lists.first_mut()
                    {
                        list.retain(|argument| argument.keyword.as_deref() != Some("stream"));
                    }
                    reference.0.iter_mut().flat_map(|part| &mut part.lists).collect()
                }
                Term::Group(_, list) => vec![list],
                Term::Other(_) => Vec::new(),
            };
            lists.into_iter().flatten().for_each(|argument| self.drop_streams(&mut argument.value));
        }
    }
}
