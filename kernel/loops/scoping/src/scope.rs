//! The verdict on a loop.

use crate::program::{Language, Line, Operator};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Shared,
    Private,
    FirstPrivate,
    LastPrivate,
    FirstAndLastPrivate,
    Reduction(Operator),
    /// Every iteration adds this step to it.
    Linear(i64),
    /// The source does not tell, but a traced run can.
    Doubtful,
    /// Neither the source nor a traced run tells.
    Unresolved,
    /// One iteration depends on another through it.
    Dependent,
}

#[derive(Clone, Debug)]
pub struct Scoped {
    pub name: String,
    pub class: Class,
    pub reason: String,
    /// The directive must name it. A variable declared inside the loop, for one, must not be named.
    pub is_listed: bool,
    pub conflict: Option<Conflict>,
    /// Sums and products of it are rounded, so that their order shows in the last digits.
    pub is_rounded: bool,
}

/// Two accesses, in the order of their iterations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub earlier: Touch,
    pub later: Touch,
    /// What to do about it; may be empty.
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    pub line: Line,
    pub is_write: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// Completes "The loop …".
    pub what: String,
    /// It is known to forbid threads, rather than not understood.
    pub is_certain: bool,
    pub line: Line,
}

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub language: Language,
    pub variables: Vec<Scoped>,
    pub obstacles: Vec<Obstacle>,
}

impl Obstacle {
    pub(crate) fn early_exit(line: Line) -> Obstacle {
        Obstacle { what: "can be left before its last iteration".into(), is_certain: true, line }
    }

    pub(crate) fn backward_jump(line: Line) -> Obstacle {
        Obstacle { what: "jumps backwards, which is not followed".into(), is_certain: false, line }
    }
}

impl Touch {
    pub fn verb(&self) -> &'static str {
        if self.is_write { "written" } else { "read" }
    }
}

impl Class {
    pub fn is_settled(self) -> bool {
        !matches!(self, Class::Doubtful | Class::Unresolved | Class::Dependent)
    }

    pub fn is_private(self) -> bool {
        matches!(
            self,
            Class::Private | Class::FirstPrivate | Class::LastPrivate | Class::FirstAndLastPrivate
        )
    }

    /// What stands before and after the names in each clause that gives it. What is in doubt is
    /// tried as shared.
    fn clauses(self, language: Language) -> Vec<[String; 2]> {
        let words: &[&str] = match self {
            Class::Private => &["private"],
            Class::FirstPrivate => &["firstprivate"],
            Class::LastPrivate => &["lastprivate"],
            Class::FirstAndLastPrivate => &["firstprivate", "lastprivate"],
            Class::Reduction(operator) => {
                return vec![[format!("reduction({}:", operator.spelling(language)), ")".into()]];
            }
            Class::Linear(step) => return vec![["linear(".into(), format!(":{step})")]],
            _ => &["shared"],
        };
        words.iter().map(|word| [format!("{word}("), ")".into()]).collect()
    }
}

impl Operator {
    /// As a `reduction` clause has it.
    pub fn spelling(self, language: Language) -> &'static str {
        let [in_c, in_fortran] = match self {
            Operator::Multiply => ["*", "*"],
            Operator::Min => ["min", "min"],
            Operator::Max => ["max", "max"],
            Operator::And => ["&&", ".and."],
            Operator::Or => ["||", ".or."],
            Operator::BitAnd => ["&", "iand"],
            Operator::BitOr => ["|", "ior"],
            Operator::BitXor => ["^", "ieor"],
            _ => ["+", "+"],
        };
        if language == Language::C { in_c } else { in_fortran }
    }
}

impl Scope {
    pub fn is_parallel(&self) -> bool {
        self.obstacles.is_empty() && self.variables.iter().all(|each| each.class.is_settled())
    }

    /// Only what a traced run can settle stands in the way.
    pub fn wants_a_trace(&self) -> bool {
        let may_pass = |each: &Scoped| each.class.is_settled() || each.class == Class::Doubtful;
        !self.is_parallel() && self.obstacles.is_empty() && self.variables.iter().all(may_pass)
    }

    /// Such as `default(none)`, `shared(a, n)` and `reduction(+:sum)`.
    pub fn clauses(&self) -> Vec<String> {
        let mut groups: Vec<([String; 2], Vec<&str>)> = Vec::new();
        for variable in self.variables.iter().filter(|variable| variable.is_listed) {
            for frame in variable.class.clauses(self.language) {
                match groups.iter_mut().find(|(known, _)| *known == frame) {
                    Some((_, names)) => names.push(&variable.name),
                    None => groups.push((frame, vec![&variable.name])),
                }
            }
        }
        let order = ["shared", "private", "first", "last", "linear", "reduction"];
        groups.sort_by_key(|([opening, _], _)| {
            order.iter().position(|word| opening.starts_with(word))
        });
        let clauses = groups
            .iter()
            .map(|([opening, closing], names)| format!("{opening}{}{closing}", names.join(", ")));
        ["default(none)".to_owned()].into_iter().chain(clauses).collect()
    }

    /// Takes in the verdict on another instance of the same template: one directive must suit both.
    pub fn absorb(&mut self, other: Scope) {
        self.obstacles.extend(other.obstacles);
        self.obstacles.dedup();
        for theirs in other.variables {
            match self.variables.iter_mut().find(|ours| ours.name == theirs.name) {
                None => self.variables.push(theirs),
                Some(ours) if ours.class == theirs.class => {}
                Some(ours) if ours.class == Class::Doubtful && theirs.class == Class::Shared => {}
                Some(ours) if ours.class == Class::Shared && !theirs.class.is_settled() => {
                    *ours = theirs
                }
                Some(ours) => {
                    ours.class = Class::Unresolved;
                    ours.reason = "The instances of the template use it in different ways.".into();
                }
            }
        }
    }
}
