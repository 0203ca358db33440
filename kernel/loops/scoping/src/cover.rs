//! Whether what is read was written before, in the same iteration.

use crate::iteration::{Access, Location, Part, Symbols, contains};
use crate::solver::Constraint;

/// Each region doubles the work, or more.
const MOST_REGIONS: usize = 12;

/// Every element that the access may touch lies in one of the regions.
pub fn is_covered(symbols: &Symbols, access: &Access, regions: &[Location]) -> bool {
    if regions.iter().any(|region| contains(region, &access.location)) {
        return true;
    }
    let memberships = regions.iter().filter_map(|region| membership(region, &access.location));
    let memberships: Vec<_> = memberships.take(MOST_REGIONS).collect();
    !may_miss(symbols, &mut access.facts.clone(), &memberships)
}

/// What must hold for the element to be in the region.
fn membership(region: &Location, element: &Location) -> Option<Vec<Constraint>> {
    if region.root != element.root || region.path.len() > element.path.len() {
        return None;
    }
    let mut needs = Vec::new();
    for parts in region.path.iter().zip(&element.path) {
        match parts {
            (Part::Span(span), Part::Index(_)) if span.is_full => {}
            (Part::Span(span), Part::Index(index)) => needs.extend(span.holds(index)),
            (Part::Index(only), Part::Index(index)) => {
                needs.extend([Constraint::at_most(only, index), Constraint::at_most(index, only)]);
            }
            (outer, inner) if outer == inner => {}
            _ => return None,
        }
    }
    Some(needs)
}

fn may_miss(symbols: &Symbols, facts: &mut Vec<Constraint>, regions: &[Vec<Constraint>]) -> bool {
    if !symbols.may_hold(facts.iter().cloned()) {
        return false;
    }
    let Some((needs, rest)) = regions.split_first() else { return true };
    needs.iter().any(|need| {
        facts.push(need.negation());
        let misses = may_miss(symbols, facts, rest);
        facts.pop();
        misses
    })
}
