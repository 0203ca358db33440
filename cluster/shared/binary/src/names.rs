//! What the user's sources define in a program, under the names that a debugger takes.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use gimli::{AttributeValue, UnitOffset, UnitRef};
use haloscope_base::whose::is_user_source;

use crate::file::Bytes;
use crate::types::{Entry, attribute, children, name};
use crate::units::{each_unit, path_of};

#[derive(Debug, Default)]
pub struct Names {
    pub files: BTreeSet<PathBuf>,
    pub functions: BTreeSet<String>,
    /// Each with its Fortran module, if it has one.
    pub globals: BTreeSet<(Option<String>, String)>,
}

/// Where a name is declared.
#[derive(Clone, Default)]
struct Scope {
    module: Option<String>,
    /// Such as `solver::`.
    namespaces: String,
}

impl Names {
    /// A file without debug information adds none.
    pub fn of(programs: &[PathBuf]) -> Names {
        let mut names = Names::default();
        for program in programs {
            each_unit(program, |unit| {
                let top = unit.entries_tree(None)?.root()?.entry().offset();
                names.gather(unit, top, &Scope::default(), &mut HashMap::new());
                Ok(())
            });
        }
        names
    }

    /// `users` remembers, by its number, whether each file is the user's.
    fn gather(
        &mut self,
        unit: UnitRef<Bytes>,
        parent: UnitOffset,
        scope: &Scope,
        users: &mut HashMap<u64, bool>,
    ) {
        for entry in children(unit, parent) {
            let own = name(unit, &entry);
            match entry.tag() {
                gimli::DW_TAG_module => {
                    let inner = Scope { module: own, ..Scope::default() };
                    self.gather(unit, entry.offset(), &inner, users);
                }
                gimli::DW_TAG_namespace => {
                    let own = own.map(|it| it + "::").unwrap_or_default();
                    let inner = Scope { module: None, namespaces: scope.namespaces.clone() + &own };
                    self.gather(unit, entry.offset(), &inner, users);
                }
                _ if !self.is_users(unit, &entry, users) => {}
                gimli::DW_TAG_subprogram if entry.has_attr(gimli::DW_AT_low_pc) => {
                    self.functions.extend(own.filter(|it| is_typed(it)));
                    // Fortran's procedures contain others, and their variables are not global.
                    let inner = children(unit, entry.offset()).into_iter().filter(|it| {
                        it.tag() == gimli::DW_TAG_subprogram && it.has_attr(gimli::DW_AT_low_pc)
                    });
                    self.functions
                        .extend(inner.filter_map(|it| name(unit, &it)).filter(|it| is_typed(it)));
                }
                // GCC declares a namespace's variable inside it, and defines it outside.
                gimli::DW_TAG_variable if !entry.has_attr(gimli::DW_AT_specification) => {
                    let own =
                        own.filter(|it| is_typed(it)).map(|it| scope.namespaces.clone() + &it);
                    self.globals.extend(own.map(|it| (scope.module.clone(), it)));
                }
                _ => {}
            }
        }
    }

    fn is_users(
        &mut self,
        unit: UnitRef<Bytes>,
        entry: &Entry,
        users: &mut HashMap<u64, bool>,
    ) -> bool {
        let Some(AttributeValue::FileIndex(index)) = attribute(unit, entry, gimli::DW_AT_decl_file)
        else {
            return false;
        };
        *users.entry(index).or_insert_with(|| {
            let header = unit.line_program.as_ref().map(|it| it.header());
            let path = header.and_then(|it| path_of(unit, it, it.file(index)?).ok());
            path.filter(|it| is_user_source(it)).map(|it| self.files.insert(it)).is_some()
        })
    }

    pub fn modules(&self) -> BTreeSet<&str> {
        self.globals.iter().filter_map(|it| it.0.as_deref()).collect()
    }
}

/// Whether a person, and no compiler, made it up.
fn is_typed(name: &str) -> bool {
    !name.starts_with('_') && name.chars().all(|it| it.is_alphanumeric() || it == '_')
}
