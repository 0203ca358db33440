//! A stopped rank's arrays. The debugger says where one is; its values are then read straight
//! from the process, which is about a hundred times faster than through the debugger. Only
//! the memory of a real GPU has to go through it.

mod array;
mod c;
mod containers;
mod device;
mod fortran;
mod heap;
mod history;
mod printing;
mod process;
mod python;
mod rows;
mod rust;
mod scope;
mod views;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use haloscope_base::{Language, Rank};
use haloscope_debugger::Debugger;
use haloscope_grids::task::Memory;
use haloscope_grids::{Block, Declared, Element, Fit, Home, Patch, Region};

pub use history::Records;
pub use rows::Rows;

use array::Array;
use device::{Device, Unfetched};
use process::Process;
use scope::Scope;

/// The grid does not fit an array.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(String);

/// How to find an operand again at the same line, with little help from the debugger.
enum Recipe {
    C(c::Recipe),
    Fortran(fortran::Recipe),
    Rust(rust::Recipe),
    View(views::Recipe),
    Python,
}

/// What one rank's operands turned out to be, at one line of the program.
#[derive(Default)]
pub struct Recipes {
    known: HashMap<String, (Scope, Recipe)>,
    /// The visit to the line that `found` is true of.
    visit: u64,
    found: HashMap<String, Array>,
}

impl Recipes {
    /// The checks of one visit ask the debugger for each array once.
    pub fn at_visit(mut self, visit: u64) -> Recipes {
        if std::mem::replace(&mut self.visit, visit) != visit {
            self.found.clear();
        }
        self
    }
}

/// One rank, for as long as it stays stopped.
pub struct Reader<'a> {
    debugger: &'a mut Debugger,
    rank: Rank,
    process: Process,
    recipes: &'a mut Recipes,
}

impl<'a> Reader<'a> {
    pub fn new(
        debugger: &'a mut Debugger,
        rank: Rank,
        rank_dir: &std::path::Path,
        recipes: &'a mut Recipes,
    ) -> Self {
        let pid = debugger.pid(rank).unwrap_or_default();
        let mut process = Process::new(pid);
        process.mapped = process::mapped::Mapped::of(&process, pid, rank_dir);
        process.device = Device::of(debugger, rank);
        Reader { debugger, rank, process, recipes }
    }

    pub fn integer(&mut self, expression: &str) -> Result<i64> {
        if let Ok(literal) = expression.parse() {
            return Ok(literal);
        }
        let found = scope::search(self.debugger, self.rank, |gdb| match gdb.scope.language {
            Language::Fortran => {
                let expression = fortran::spelled(gdb, expression)?;
                gdb.integer(&expression)
            }
            _ => gdb.integer(expression),
        });
        Ok(found.with_context(|| format!("`{expression}`"))?.1)
    }

    pub fn declared(&mut self, operand: &str) -> Result<Declared> {
        self.find(operand).with_context(|| format!("`{operand}`"))?;
        Ok(self.recipes.found[operand].declared.clone())
    }

    /// Where a variable or an element lies.
    pub fn place(&mut self, operand: &str) -> Result<(u64, Element, Home)> {
        self.find(operand)?;
        ensure!(
            self.recipes.known[operand].0.language != Language::Python,
            "values in Python have no history."
        );
        let Array { declared, address, .. } = &self.recipes.found[operand];
        ensure!(
            declared.is_scalar(),
            "it is an array or a pointer; name one element, with its subscripts."
        );
        let (element, scope) = (declared.element, self.recipes.known[operand].0);
        let gdb = &mut scope::Gdb { debugger: self.debugger, rank: self.rank, scope };
        let address = match (*address, scope.language) {
            (Some(address), _) => Ok(address as i64),
            (_, Language::Fortran) => {
                fortran::spelled(gdb, operand).and_then(|it| gdb.integer(&format!("loc({it})")))
            }
            _ => gdb.integer(&format!("(long)&({operand})")),
        };
        let address =
            address.ok().context("it is not in memory; name a variable or an element.")? as u64;
        Ok((
            address,
            element,
            if self.process.device.has(address) { Home::RealGpu } else { Home::Host },
        ))
    }

    /// The bits of a number of up to eight bytes, wherever it is.
    pub fn bits(&mut self, address: u64, size: usize) -> Result<u64> {
        self.fetching(|reader| {
            let mut bytes = [0; 8];
            reader.process.values(&[address], &mut bytes[..size])?;
            Ok(u64::from_le_bytes(bytes))
        })
    }

    /// Where each element of an array lies.
    pub fn rows(&mut self, operand: &str) -> Result<(Declared, Rows)> {
        self.find(operand)?;
        let array = &self.recipes.found[operand];
        Ok((array.declared.clone(), array.rows(&self.process).context("its size is not known")?))
    }

    /// The rank's arrays, laid over its block.
    pub fn over<'r>(&'r mut self, block: &'r Block, dims: usize) -> Laid<'r, 'a> {
        Laid { reader: self, block, dims }
    }

    fn find(&mut self, operand: &str) -> Result<()> {
        if !self.recipes.found.contains_key(operand) {
            let on_host = operand.strip_prefix("on_host(").and_then(|it| it.strip_suffix(')'));
            let mut array = self.fetching(|reader| reader.locate(on_host.unwrap_or(operand)))?;
            let row = array.first_row(&self.process).filter(|_| on_host.is_none());
            if row.is_some_and(|row| self.process.mapped.meets(row)) {
                array.declared.home = Home::Mapped;
            }
            if array.base().is_some_and(|at| self.process.device.has(at)) {
                array.declared.home = Home::RealGpu;
            }
            self.recipes.found.insert(operand.to_owned(), array);
        }
        Ok(())
    }

    /// Repeats `attempt` until it has all that it needs from a real GPU.
    fn fetching<T>(&mut self, attempt: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        self.process.device.make_room();
        loop {
            let error = match attempt(self) {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            let wanted: Unfetched = error.downcast()?;
            self.process.device.fetch(self.debugger, self.rank, wanted)?;
        }
    }

    fn locate(&mut self, operand: &str) -> Result<Array> {
        if !self.recipes.known.contains_key(operand) {
            let recipe = scope::search(self.debugger, self.rank, |gdb| match gdb.scope.language {
                Language::Fortran => fortran::Recipe::new(gdb, operand).map(Recipe::Fortran),
                Language::Rust => rust::Recipe::new(gdb, operand).map(Recipe::Rust),
                Language::Python => python::array(gdb, operand).map(|_| Recipe::Python),
                Language::C => c::Recipe::new(gdb, operand).map(Recipe::C),
                Language::Cpp => match views::Recipe::new(gdb, operand, true)? {
                    Some(view) => Ok(Recipe::View(view)),
                    None => c::Recipe::new(gdb, operand).map(Recipe::C),
                },
            })?;
            self.recipes.known.insert(operand.to_owned(), recipe);
        }
        let (scope, recipe) = self.recipes.known.get_mut(operand).expect("it has just been made");
        let gdb = &mut scope::Gdb { debugger: self.debugger, rank: self.rank, scope: *scope };
        match recipe {
            Recipe::C(recipe) => recipe.follow(gdb, &self.process),
            Recipe::Fortran(recipe) => recipe.follow(gdb, &self.process),
            Recipe::Rust(recipe) => recipe.follow(gdb, &self.process),
            Recipe::Python => python::array(gdb, operand),
            Recipe::View(recipe) => recipe.follow(gdb, &self.process),
        }
    }
}

pub struct Laid<'r, 'a> {
    reader: &'r mut Reader<'a>,
    block: &'r Block,
    dims: usize,
}

impl Laid<'_, '_> {
    fn fit(&mut self, operand: &str) -> Result<Fit> {
        self.reader.find(operand)?;
        let declared = &self.reader.recipes.found[operand].declared;
        if declared.is_scalar() {
            return Ok(Fit { stored: self.block.held(), lower: [0; 3], flat: false });
        }
        Ok(declared.fit(self.block, self.dims).map_err(Misfit)?)
    }

    fn values(&mut self, operand: &str, region: &Region) -> Result<Patch> {
        let fit = self.fit(operand)?;
        if !fit.stored.encloses(region) {
            let (has, wanted) = (fit.stored.describe(self.dims), region.describe(self.dims));
            return Err(Misfit(format!("has elements for {has}, not for all of {wanted}")).into());
        }
        self.reader.fetching(|it| it.recipes.found[operand].read(&mut it.process, &fit, region))
    }
}

impl Memory for Laid<'_, '_> {
    type Error = anyhow::Error;

    fn stored(&mut self, operand: &str) -> Result<Region> {
        let stored = self.fit(operand).with_context(|| format!("`{operand}`"))?.stored;
        // Room for a wild shape's edges must not be taken before the shape is seen to be wild.
        let end = stored.intersect(&self.block.held()).end;
        self.read(operand, &Region::cell(end.map(|end| end - 1)))?;
        Ok(stored)
    }

    fn read(&mut self, operand: &str, region: &Region) -> Result<Patch> {
        self.values(operand, region).with_context(|| format!("`{operand}`"))
    }
}
