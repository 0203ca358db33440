//! A grid as the user declares it: expressions that each rank evaluates.

use std::str::FromStr;

use anyhow::{Result, ensure};
use haloscope_grids::axis_named;

/// Expressions with commas between them. A comma inside brackets belongs to its expression.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct List(pub Vec<String>);

impl FromStr for List {
    type Err = String;

    fn from_str(text: &str) -> Result<List, String> {
        haloscope_host::text::check_expression(text).map_err(|error| error.to_string())?;
        let mut depth = 0;
        let items = text.split(|c| {
            depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
            c == ',' && depth == 0
        });
        let items: Vec<String> = items.map(|item| item.trim().to_owned()).collect();
        match items.iter().any(String::is_empty) {
            true => Err("an item is missing; write the list with no spaces, or in quotes".into()),
            false => Ok(List(items)),
        }
    }
}

/// Axes by name, such as `x,z`, or `none`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axes(pub Vec<usize>);

impl FromStr for Axes {
    type Err = String;

    fn from_str(text: &str) -> Result<Axes, String> {
        let names = text.split(',').filter(|_| text != "none");
        names.map(axis_named).collect::<Result<_, _>>().map(Axes)
    }
}

impl Axes {
    pub fn flags(&self) -> [bool; 3] {
        std::array::from_fn(|axis| self.0.contains(&axis))
    }
}

/// Where one array differs from its grid.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct Storage {
    /// The extents of the array behind a pointer, ghosts and padding included [default: cells + 2 × ghost]
    #[arg(long, value_name = "NX,NY,NZ")]
    pub shape: Option<List>,
    /// The axes along which values sit on faces, so that there is one more than there are cells
    #[arg(long, value_name = "AXES")]
    pub stagger: Option<Axes>,
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct Declaration {
    /// How many cells the rank owns along each axis, x first
    #[arg(long, value_name = "NX,NY,NZ")]
    pub cells: Option<List>,
    /// The global index of the rank's first owned cell
    #[arg(long, value_name = "X,Y,Z", allow_hyphen_values = true)]
    pub origin: Option<List>,
    /// Layers of ghost cells on each side: one number, or one for each axis
    #[arg(long, value_name = "G")]
    pub ghost: Option<List>,
    /// The axes that wrap around, or `none` [default: the Cartesian communicator's]
    #[arg(long, value_name = "AXES")]
    pub periodic: Option<Axes>,
    /// The axis of each dimension of the Cartesian communicator, in MPI's order
    #[arg(long, value_name = "AXES")]
    pub cart_axes: Option<Axes>,
    #[command(flatten)]
    pub storage: Storage,
}

pub fn items(list: &Option<List>) -> &[String] {
    list.as_ref().map_or(&[], |list| &list.0)
}

impl Declaration {
    /// How many axes it states, if any.
    pub fn dims(&self) -> Option<usize> {
        [&self.cells, &self.origin, &self.storage.shape]
            .map(|list| items(list).len())
            .into_iter()
            .find(|&it| it > 0)
    }

    /// Fails if the lists cannot be those of one grid.
    pub fn check(&self) -> Result<()> {
        let lists = [&self.cells, &self.origin, &self.storage.shape].map(|list| items(list).len());
        let ghosts = Some(items(&self.ghost).len()).filter(|&count| count > 1);
        let lengths: Vec<usize> =
            lists.into_iter().filter(|&count| count > 0).chain(ghosts).collect();
        let dims = lengths.first().copied().unwrap_or(3);
        ensure!(dims <= 3, "a grid has at most three axes");
        ensure!(
            lengths.iter().all(|&length| length == dims),
            "--cells, --origin, --shape and --ghost must agree on the number of axes"
        );
        let named = [&self.periodic, &self.cart_axes, &self.storage.stagger];
        let mut named = named.into_iter().flatten().flat_map(|axes| &axes.0);
        ensure!(
            named.all(|&axis| axis < dims),
            "an axis is named that a {dims}-D grid does not have"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_in_a_subscript_stays_there() {
        assert_eq!("n(1,2), m[0]".parse::<List>().unwrap().0, ["n(1,2)", "m[0]"]);
        assert!("nx,".parse::<List>().is_err());
    }
}
