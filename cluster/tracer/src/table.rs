//! The functions that the tracer stands in front of.

use crate::entry::{FORMS, PROFILING, export};

pub struct Spec {
    pub name: &'static str,
    arity: usize,
}

impl Spec {
    pub fn arity(&self) -> usize {
        self.arity
    }
}

pub const SPECS: &[Spec] =
    &[Spec { name: "MPI_Init", arity: 2 }, Spec { name: "MPI_Init_thread", arity: 4 }];

export!("MPI_Init", 0);
export!("PMPI_Init", PROFILING);
export!("MPI_Init_thread", FORMS);
export!("PMPI_Init_thread", FORMS + PROFILING);
