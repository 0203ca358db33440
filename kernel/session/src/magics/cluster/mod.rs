//! The magics that get, show and give back an allocation.

mod alloc;
mod jobs;
mod release;

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    use Definition as D;
    vec![D::line::<alloc::Alloc>(), D::line::<jobs::Jobs>(), D::line::<release::Release>()]
}
