//! Merged stacks in a report.

use std::collections::BTreeMap;
use std::path::Path;

use haloscope_base::Rank;
use haloscope_host::Host;
use haloscope_inspection::{Branch, Frame, Origin, Place, group_stacks, stack_tree};
use haloscope_report::{Block, Entry, Report, Tone, Tree};
use serde_json::{Value, json};

use crate::Job;

/// The tree, and the `groups` field of the JSON.
pub fn merged(places: &BTreeMap<Rank, Place>, fold: bool, host: &Host) -> (Block, Value) {
    let frames = |place: &Place| match fold {
        true => place.folded().into_iter().map(|(_, frame)| frame).collect(),
        false => place.stack.clone(),
    };
    let groups = group_stacks(places.iter().map(|(&rank, place)| (rank, frames(place))));
    let fields = groups.iter().map(|group| {
        let frames: Vec<_> = group.frames.iter().map(|frame| frame_json(frame, host)).collect();
        json!({"ranks": group.ranks, "frames": frames})
    });
    (Block::Tree(stack_tree(&groups).iter().map(tree).collect()), fields.collect())
}

impl Job {
    /// The stacks of a job that is about to be ended, or why there are none.
    pub(crate) fn last_look(&mut self) -> Report {
        match self.places(&self.living()) {
            Ok(places) => {
                let (tree, groups) = merged(&places, true, &self.plan.host);
                Report::default().block(tree).field("groups", groups)
            }
            Err(error) => Report::default().note(format!("There are no stacks to show: {error}")),
        }
    }
}

pub fn frame_json(frame: &Frame, host: &Host) -> Value {
    let place = frame.location.as_ref();
    json!({
        "function": frame.function,
        "file": place.map(|place| host.shorten(Path::new(&place.file))),
        "line": place.map(|place| place.line),
    })
}

fn tree(branch: &Branch) -> Tree {
    let mut children: Vec<Tree> = branch.branches.iter().map(tree).collect();
    // Recursion repeats a frame.
    for (index, run) in
        branch.frames.chunk_by(PartialEq::eq).enumerate().collect::<Vec<_>>().into_iter().rev()
    {
        let frame = &run[0];
        let tone = if frame.origin == Origin::Library { Tone::Plain } else { Tone::Good };
        let mut label = vec![Entry::code(&frame.function).toned(tone)];
        label.extend(frame.location.as_ref().map(|place| Entry::from(place.to_string())));
        label.extend((run.len() > 1).then(|| Entry::from(format!("× {}", run.len()))));
        label.extend((index == 0).then(|| Entry::from(format!("[{}]", branch.ranks.named()))));
        children = vec![Tree { label, children }];
    }
    children.pop().unwrap_or_default()
}
