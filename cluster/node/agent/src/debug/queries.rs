//! The kernel's questions to the node's debugger.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use haloscope_base::RankSet;
use haloscope_base::hold::Hold;
use haloscope_debugger::{self as debugger, Debugger, Error, Status};
use haloscope_inspection::{Focusing, Motion, Place, Reading, Variable};
use haloscope_memory::{Reader, Recipes};
use haloscope_wire::Notice;
use haloscope_wire::debug::{self, Answer, Look, Query, Seen, Subject};

use super::{State, Tell, freeze, is_held, living, poll};
use crate::rank::{LocalRank, Ranks};

pub fn answer(state: &mut State, ranks: &Ranks, tell: Tell, query: Query) -> Result<Answer> {
    poll(state, ranks, tell);
    let mut resumed = RankSet::default();
    let is_look = matches!(query, Query::Look(..));
    let again = is_look.then(|| query.clone());
    let mut answer = state.serve(ranks, query, &mut resumed);
    // Its death may have had nothing to do with the question.
    if let Some(query) = again.filter(|_| has_died(&answer)) {
        poll(state, ranks, tell);
        answer = state.serve(ranks, query, &mut resumed);
    }
    for rank in living(ranks).map(|local| local.rank) {
        let change = state.debuggers.all().find_map(|it| it.take_change(rank)).filter(|_| is_look);
        change.into_iter().for_each(|it| tell(&Notice::Debug(debug::Notice::Changed(rank, it))));
    }
    if !resumed.is_empty() {
        state.told.retain(|&rank, _| !resumed.contains(rank));
        tell(&Notice::Debug(debug::Notice::Resumed(resumed)));
    }
    poll(state, ranks, tell);
    if has_died(&answer) {
        bail!("gdb died on that. Another has taken its place, and the job is as it was.");
    }
    answer
}

fn has_died(answer: &Result<Answer>) -> bool {
    answer.as_ref().is_err_and(|error| error.downcast_ref() == Some(&Error::GdbDied))
}

impl State {
    fn serve(&mut self, ranks: &Ranks, query: Query, resumed: &mut RankSet) -> Result<Answer> {
        if living(ranks).next().is_none()
            && !matches!(query, Query::Pause(_) | Query::Hits | Query::Where { .. })
        {
            return Ok(Answer::Done);
        }
        match query {
            Query::Begin => {
                self.attach(living(ranks))?;
                let held = living(ranks).filter(|local| is_held(local)).map(|local| local.rank);
                let held = RankSet::from_iter(held);
                self.debuggers.each_rank(&held, |debugger, rank| debugger.get_ready(rank, None))?;
                resumed.extend(held.iter());
                self.debuggers.each_rank(&held, |debugger, rank| {
                    let at_entry = Hold::of(&ranks[&rank].folder) == Some(Hold::AtEntry);
                    Hold::release(&ranks[&rank].folder);
                    if at_entry { debugger.run_to_main(rank) } else { debugger.leave_library(rank) }
                })?;
            }
            Query::Pause(wanted) => {
                let unattached: RankSet =
                    wanted.iter().filter(|&rank| self.status(rank).is_none()).collect();
                living(ranks).filter(|local| unattached.contains(local.rank)).for_each(freeze);
                self.frozen.extend(unattached.iter());
                let outcomes = self.debuggers.each(&wanted, |debugger, own| debugger.pause(&own));
                outcomes.into_iter().collect::<Result<(), _>>()?;
            }
            Query::Resume(motions) => {
                self.attach(living(ranks))?;
                for (wanted, motion) in &motions {
                    for rank in wanted.iter() {
                        if let Some(Status::Stopped(_)) = self.status(rank) {
                            self.debuggers.of(rank)?.get_ready(rank, Some(*motion))?;
                        }
                    }
                }
                for (wanted, motion) in motions {
                    let outcomes = self.debuggers.each(&wanted, |debugger, own| {
                        let mut moved = RankSet::default();
                        (resume(debugger, &own, motion, &mut moved), moved)
                    });
                    resumed.extend(outcomes.iter().flat_map(|it| it.1.iter()));
                    outcomes.into_iter().try_for_each(|it| it.0)?;
                }
                self.frozen = RankSet::default();
            }
            Query::Plant(breakpoint) => {
                self.attach(living(ranks))?;
                let mut placements = Vec::new();
                for debugger in self.debuggers.all().filter(|it| !it.live_ranks().is_empty()) {
                    placements.extend(debugger.plant(&breakpoint)?);
                }
                return Ok(Answer::Planted(placements));
            }
            Query::Remove(id) => self.debuggers.all().try_for_each(|it| it.remove(id))?,
            Query::Hits => {
                return Ok(Answer::Hits(self.debuggers.all().flat_map(|it| it.hits()).collect()));
            }
            Query::Where { is_exact } => return self.whereabouts(ranks, is_exact),
            Query::Travel(aims) => {
                for (rank, aim) in aims {
                    if let Some(Status::Stopped(_)) = self.status(rank) {
                        resumed.insert(rank);
                        self.debuggers.of(rank)?.travel(rank, aim)?;
                    }
                }
            }
            Query::Hasten(id) => {
                let all: debugger::Result<Vec<_>> =
                    self.debuggers.all().map(|it| it.hasten(id)).collect();
                return Ok(Answer::Hastened(!all?.contains(&false)));
            }
            Query::Nudge(wanted) => {
                for local in living(ranks).filter(|local| wanted.contains(local.rank)) {
                    self.debuggers.of(local.rank)?.nudge(local.rank)?;
                }
            }
            Query::Settle(hits) => {
                for debugger in self.debuggers.all() {
                    debugger.live_ranks().iter().try_for_each(|rank| debugger.settle(rank))?;
                    hits.iter().for_each(|&(id, rank, count)| debugger.recount(id, rank, count));
                }
            }
            Query::Select(levels) => {
                for (rank, level) in levels.into_iter().filter(|(rank, _)| ranks.contains_key(rank))
                {
                    self.debuggers.of(rank)?.select_level(rank, level)?;
                }
            }
            Query::Look(wanted, question) => {
                // Attaching to a rank after a breakpoint was planted would leave the rank without it.
                if matches!(question, Look::Focus { .. }) {
                    self.attach(living(ranks))?;
                }
                let asked = || living(ranks).filter(|local| wanted.contains(local.rank));
                // A rank that cannot be attached says so below, and does not hide the others.
                let _ = self.attach(asked());
                let (mut attached, mut all) = (RankSet::default(), Vec::new());
                for local in asked() {
                    match self.attach([local].into_iter()) {
                        Ok(()) => drop(attached.insert(local.rank)),
                        Err(error) => all.push((local.rank, Err(error))),
                    }
                }
                let looks = self.debuggers.each(&attached, |debugger, own| {
                    let seen = |rank| (rank, look(debugger, &ranks[&rank], &question));
                    Vec::from_iter(own.iter().map(seen))
                });
                let mut answers = Vec::new();
                for (rank, seen) in all.into_iter().chain(looks.into_iter().flatten()) {
                    match seen {
                        Ok(Seen::Focusing(Focusing::RunningOn)) => drop(resumed.insert(rank)),
                        Err(error @ (Error::GdbDied | Error::NoGdb { .. })) => {
                            return Err(error.into());
                        }
                        _ => {}
                    }
                    answers.push((rank, seen.map_err(|error| error.to_string())));
                }
                return Ok(Answer::Seen(answers.into_iter().collect()));
            }
        }
        Ok(Answer::Done)
    }

    fn whereabouts(&mut self, ranks: &Ranks, is_exact: bool) -> Result<Answer> {
        let rough =
            |local: &LocalRank| Some((local.rank, debugger::main_thread(self.process(local))?));
        let mut moments = BTreeMap::from_iter(living(ranks).filter_map(rough));
        let asks_gdb = |rank: &u32| {
            (is_exact || self.crashes.contains_key(rank))
                && matches!(self.status(*rank), Some(Status::Stopped(_)))
        };
        let asked = moments.keys().copied().filter(asks_gdb).collect();
        let exact = self.debuggers.each(&asked, |debugger, own| {
            Vec::from_iter(own.iter().filter_map(|rank| Some((rank, debugger.moment(rank).ok()??))))
        });
        moments.extend(exact.into_iter().flatten());
        Ok(Answer::Where(moments, self.debuggers.all().flat_map(Debugger::take_hits).collect()))
    }
}

fn resume(
    debugger: &mut Debugger,
    ranks: &RankSet,
    motion: Motion,
    resumed: &mut RankSet,
) -> Result<()> {
    for rank in ranks.iter() {
        if let Some(Status::Stopped(_)) = debugger.status(rank) {
            resumed.insert(rank);
            debugger.resume(rank, motion)?;
        }
    }
    Ok(())
}

fn variables(
    debugger: &mut Debugger,
    local: &LocalRank,
    subject: &Subject,
) -> debugger::Result<Vec<Variable>> {
    let (rank, recipes) = (local.rank, &mut Recipes::default());
    let mut all = match subject {
        Subject::Expression(typed) => {
            let plain = Reader::new(debugger, rank, &local.folder, recipes).for_gdb(typed);
            let plain = plain.map_err(|error| Error::Refused(format!("{error:#}")))?;
            let found = debugger.variable(rank, &plain)?;
            vec![if plain == *typed { found } else { Variable { name: typed.clone(), ..found } }]
        }
        Subject::Parts(expression) => debugger.parts(rank, expression)?,
        Subject::Listed(names) => {
            names.iter().map(|it| debugger.listed_variable(rank, it)).collect::<Result<_, _>>()?
        }
        Subject::Locals => debugger.locals(rank)?,
        Subject::Module(module) => debugger.module_variables(rank, module)?,
    };
    let mut reader = Reader::new(debugger, rank, &local.folder, recipes);
    for variable in all.iter_mut().filter(|it| it.has_parts) {
        variable.type_name = haloscope_base::brief(&variable.type_name);
        reader
            .summary(&variable.expression)
            .into_iter()
            .for_each(|it| variable.reading = Reading::Value(it));
    }
    Ok(all)
}

fn look(debugger: &mut Debugger, local: &LocalRank, question: &Look) -> debugger::Result<Seen> {
    let rank = local.rank;
    Ok(match question {
        Look::Place => Seen::Place(Place {
            stack: debugger.shown_stack(rank)?,
            level: debugger.selected_level(rank)?,
            gpu: debugger.gpu_place(rank)?,
        }),
        Look::Variables(subject) => Seen::Variables(variables(debugger, local, subject)?),
        Look::Names => Seen::Names(debugger.local_names(rank)?),
        Look::Members(expression) => Seen::Names(debugger.member_names(rank, expression)?),
        Look::Threads => Seen::Threads(debugger.threads(rank)?),
        Look::Focus { block, thread } => {
            Seen::Focusing(debugger.focus(rank, block.as_ref(), thread.as_ref())?)
        }
        Look::Console(command) => Seen::Text(debugger.console(rank, command)?),
        Look::CanResume(motion) => debugger.can_resume(rank, *motion).map(|()| Seen::Yes)?,
    })
}
