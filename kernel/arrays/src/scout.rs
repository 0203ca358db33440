//! Learns the grid for `%diverge` from the first passes of a run, as a reference on one rank has no exchanges.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use haloscope_report::Report;

use crate::checks::{Check, Flow};
use crate::declaration::Storage;
use crate::field::Field;
use crate::inferred::Inferred;
use crate::nodes::Nodes;

/// With two buffers in turn, and a line that comes before the exchange, the third pass shows it.
const MOST_PASSES: u64 = 3;

pub struct Scout {
    pub arrays: Vec<Vec<String>>,
    /// Set when it has finished.
    pub found: Rc<RefCell<Option<Vec<Inferred>>>>,
}

impl Check for Scout {
    fn magic(&self) -> &'static str {
        "diverge"
    }

    fn subject(&self) -> String {
        "the grid".into()
    }

    fn fresh(&self) -> Option<Box<dyn Check>> {
        None
    }

    fn pass(&mut self, nodes: &mut Nodes, pass: u64) -> Result<Flow> {
        for operands in &self.arrays {
            // The runs that follow meet the same error, and report it.
            let _ = Field::of(nodes, operands, &Storage::default(), None);
        }
        let found = &nodes.known.of_job.inferred;
        if found.is_empty() && pass < MOST_PASSES {
            return Ok(Flow::Go);
        }
        self.found.replace(Some(found.clone()));
        Ok(Flow::Done(Vec::new()))
    }

    fn report(&mut self) -> Result<Report> {
        Ok(Report::default())
    }
}
