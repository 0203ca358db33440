//! Where the count of a thread's lines goes up.
//!
//! That is where a step ends and where a breakpoint goes, and at least once in each loop and call. So
//! no instruction is reached twice between two ticks.

use std::collections::BTreeSet;

use crate::Unit;
use crate::function::Function;

pub fn find(function: &Function, unit: Unit) -> BTreeSet<usize> {
    let (ops, before) = (&function.ops, function.predecessors());
    let body = function.body..if function.text.is_users { ops.len() } else { 0 };
    // A tick saves nothing, as a debugger must know it by its bytes.
    let has_room = |&index: &usize| !ops[index].is_dropped && ops[index].live == 0;
    let rows = body.clone().filter(|&it| ops[it].text.starts_row).filter(has_room);
    let is_new =
        |&index: &usize| before[index].iter().any(|&it| ops[it].text.line != ops[index].text.line);
    let mut ticks = BTreeSet::from_iter(rows.clone().filter(is_new));
    // gfortran goes through a procedure's declarations first, and always comes to a new line.
    ticks.extend(rows.take(usize::from(!unit.is_fortran)));
    for head in body.filter(|&index| before[index].iter().any(|&it| it >= index)) {
        if comes_round(function, head, &ticks) {
            let straight = std::iter::successors(Some(head), |&it| match ops[it].next[..] {
                [next] if next > it => Some(next),
                _ => None,
            });
            ticks.extend(straight.into_iter().find(has_room));
        }
    }
    ticks
}

/// Whether some way leads from `head` back to it, past no tick.
fn comes_round(function: &Function, head: usize, ticks: &BTreeSet<usize>) -> bool {
    let (mut seen, mut open) = (BTreeSet::new(), vec![head]);
    while let Some(index) = open.pop().filter(|_| !seen.contains(&head)) {
        if !ticks.contains(&index) {
            open.extend(function.ops[index].next.iter().filter(|&&it| seen.insert(it)));
        }
    }
    seen.contains(&head)
}
