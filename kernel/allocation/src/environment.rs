//! What of the notebook's environment goes with a job.
//!
//! A kernel that JupyterHub started inside a batch job has inherited that job's variables and the
//! Hub's tokens. What the user has set since, with `%env` or `%module`, is meant, and stays.

use haloscope_scheduler::{Environment, variables};

fn is_inherited(name: &str, value: &str) -> bool {
    std::env::var(name).is_ok_and(|inherited| inherited == value)
}

fn without(environment: &Environment, unwanted: impl Fn(&str) -> bool) -> Environment {
    let mut kept = environment.clone();
    kept.retain(|name, value| {
        !(variables::is_the_hubs(name) || unwanted(name) && is_inherited(name, value))
    });
    kept
}

/// For ranks on the kernel's machine, or in the job that it runs in.
pub fn for_here(environment: &Environment) -> Environment {
    without(environment, variables::tells_of_job)
}

/// For another job, on other machines.
pub fn for_elsewhere(environment: &Environment) -> Environment {
    without(environment, |name| variables::tells_of_job(name) || variables::tells_of_machine(name))
}
