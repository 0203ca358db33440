//! Compares the members' parts in each collective.

use haloscope_base::{Finding, Rank, RankSet, Severity};
use haloscope_mpi_record::{Amount, Collective, Root, Share};

use crate::Checker;
use crate::comms::Comm;
use crate::findings::MISMATCH;
use crate::signatures::Misfit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Call,
    Root,
    Operator,
    Data(Misfit),
}

/// One member's part, with its place in the communicator.
#[derive(Clone, Copy)]
struct Part<'a> {
    place: usize,
    rank: Rank,
    of: &'a Collective,
}

impl Checker {
    pub(crate) fn join(&mut self, rank: Rank, part: Collective, count: u64) {
        let id = part.comm;
        let Some(comm) = self.comms.get_mut(&id).filter(|comm| comm.unmodelled.is_none()) else {
            return;
        };
        let Some(place) = comm.place_of(rank) else { return };
        let member = &mut comm.members[place];
        member.joined += count;
        if comm.derailed_at.is_some() {
            return;
        }
        comm.ahead += usize::from(member.parts.is_empty());
        match member.parts.back_mut() {
            Some((last, repeats)) if *last == part => *repeats += count,
            _ => {
                member.parts.push_back((part, count));
                self.unmatched += 1;
            }
        }
        while self.comms.get(&id).is_some_and(|comm| comm.ahead == comm.members.len()) {
            self.retire_oldest(id);
        }
    }

    /// Compares and drops the oldest collective that all members have joined, with its repeats.
    fn retire_oldest(&mut self, id: u64) {
        let quarrel = self.quarrel(&self.comms[&id]);
        let Some(comm) = self.comms.get_mut(&id) else { return };
        let oldest = comm.members.iter().filter_map(|member| member.parts.front());
        let repeats = oldest.map(|&(_, repeats)| repeats).min().unwrap_or(1);
        if let Some((subject, finding)) = quarrel {
            self.findings.add(&format!("{subject:?}"), finding);
            match subject {
                Subject::Call | Subject::Root => comm.derailed_at = Some(comm.compared),
                Subject::Data(Misfit::Untyped) | Subject::Operator => {}
                Subject::Data(_) => comm.misfit_at = Some(comm.compared + repeats - 1),
            }
        }
        comm.compared += repeats;
        for member in &mut comm.members {
            let before = member.parts.len();
            member.parts[0].1 -= repeats;
            if member.parts[0].1 == 0 {
                member.parts.pop_front();
            }
            if comm.derailed_at.is_some() {
                member.parts.clear();
            }
            self.unmatched -= before - member.parts.len();
            comm.ahead -= usize::from(member.parts.is_empty());
        }
    }

    /// How those who have joined the oldest open collective disagree, if they do.
    pub(crate) fn quarrel(&self, comm: &Comm) -> Option<(Subject, Finding)> {
        let parts: Vec<Part> = (comm.members.iter().enumerate())
            .filter_map(|(place, m)| Some(Part { place, rank: m.rank, of: &m.parts.front()?.0 }))
            .collect();
        let call = |part: &Part| Some(self.facts(part.rank).call(part.of.site));
        let root = |part: &Part| match part.of.root {
            Root::Rank(root) => Some(root),
            Root::None => None,
        };
        let name = call(parts.first()?)?;
        if let Some(camps) = camps(&parts, call) {
            let said = |call: &&str| format!("calls {call}");
            let diagnosis = "All members must call a communicator's collectives in the same order.";
            return Some((
                Subject::Call,
                self.split(comm, "the next collective", camps, said).because(diagnosis),
            ));
        }
        if let Some(camps) = camps(&parts, root) {
            let said = |root: &Rank| format!("names rank {root}");
            let finding = self.split(comm, &format!("the root of {name}"), camps, said);
            return Some((Subject::Root, finding.because("All members must name the same root.")));
        }
        let data = self.data_quarrel(comm, name, &parts);
        let operators = camps(&parts, |part| part.of.operator.as_deref()).map(|camps| {
            let finding = self
                .split(comm, &format!("the operator of {name}"), camps, |op| format!("uses {op}"));
            (Subject::Operator, finding.because("All members must name the same operator."))
        });
        match data {
            Some((Subject::Data(Misfit::Untyped), _)) | None => operators.or(data),
            grave => grave,
        }
    }

    /// A finding at the smaller camp's line.
    fn split<T>(
        &self,
        comm: &Comm,
        about: &str,
        camps: [Camp<T>; 2],
        said: impl Fn(&T) -> String,
    ) -> Finding {
        let [few, many] = camps.each_ref().map(|camp| {
            let place = self.facts(camp.first.rank).place(camp.first.of.site);
            let others = match camp.ranks.len() {
                1 => String::new(),
                _ => format!(" (as do all of {})", camp.ranks.named()),
            };
            let at = crate::facts::at(&place);
            (format!("rank {} {}{at}{others}", camp.first.rank, said(&camp.value)), place)
        });
        let symptom = format!("Ranks disagree on {about}{}: {}, but {}.", comm.on(), few.0, many.0);
        Finding::error(MISMATCH, symptom)
            .on(camps.iter().flat_map(|camp| camp.ranks.iter()).collect::<RankSet>())
            .at(few.1)
            .see(format!("{} called here", camps[1].ranks.named()), many.1)
    }

    fn data_quarrel(&self, comm: &Comm, name: &str, parts: &[Part]) -> Option<(Subject, Finding)> {
        let towards = |share: &Share, from: &Part, to: &Part| -> Option<Amount> {
            let peers = comm.peers_of(from.place);
            match share {
                _ if !peers.contains(&to.place) => None,
                Share::Nothing => None,
                Share::Each(amount) => Some(*amount),
                Share::PerPeer(amounts) => amounts.get(to.place - peers.start).copied(),
                Share::Neighbours(amounts) => {
                    amounts.iter().find(|it| it.0 as usize == to.place).map(|it| it.1)
                }
            }
        };
        let misfit = |(giver, taker): (&Part, &Part)| {
            let given = self.facts(giver.rank).data(towards(&giver.of.gives, giver, taker)?)?;
            let room = self.facts(taker.rank).data(towards(&taker.of.takes, taker, giver)?)?;
            Some((
                given.misfit(room, true)?,
                giver.rank,
                giver.of.site,
                given,
                taker.rank,
                taker.of.site,
                room,
            ))
        };
        // Where shares are even, agreeing with one member of each group is agreeing with all.
        let speakers = |share: fn(&Collective) -> &Share| -> Vec<&Part> {
            let mut groups = Vec::new();
            let speaks = |part: &&Part| match share(part.of) {
                Share::Nothing | Share::Neighbours(_) => false,
                Share::PerPeer(_) => true,
                Share::Each(_) => {
                    let group = comm.peers_of(part.place).start;
                    let first = !groups.contains(&group);
                    groups.extend(first.then_some(group));
                    first
                }
            };
            parts.iter().filter(speaks).collect()
        };
        let (givers, takers) = (speakers(|of| &of.gives), speakers(|of| &of.takes));
        let from_givers =
            givers.iter().flat_map(|&giver| parts.iter().map(move |taker| (giver, taker)));
        let to_takers =
            takers.iter().flat_map(|&taker| parts.iter().map(move |giver| (giver, taker)));
        let neighbours = parts.iter().flat_map(|giver| {
            let amounts =
                if let Share::Neighbours(amounts) = &giver.of.gives { &amounts[..] } else { &[] };
            let places = amounts
                .iter()
                .filter_map(|it| parts.binary_search_by_key(&(it.0 as usize), |it| it.place).ok());
            places.map(move |it| (giver, &parts[it]))
        });
        let (misfit, from, from_site, given, to, to_site, room) = from_givers
            .chain(to_takers)
            .chain(neighbours)
            .filter_map(misfit)
            .min_by_key(|found| (found.0 == Misfit::Untyped, found.1 == found.4))?;

        let (given_at, taken_at) =
            (self.facts(from).place(from_site), self.facts(to).place(to_site));
        let symptom = format!(
            "In {name}{}, rank {from} gives {given}{}, but rank {to} expects {room} from it{}.",
            comm.on(),
            crate::facts::at(&given_at),
            crate::facts::at(&taken_at),
        );
        let diagnosis = "In a collective the amounts must agree exactly, in type and in count. A \
                         count is what goes to or comes from one rank, not the total.";
        let mut finding = Finding::error(MISMATCH, symptom)
            .because(diagnosis)
            .on(RankSet::from_iter([from, to]))
            .see(
                format!("rank {from} called here"),
                given_at.clone().filter(|_| given_at != taken_at),
            )
            .at(taken_at);
        if misfit == Misfit::Untyped {
            finding.severity = Severity::Warning;
        }
        Some((Subject::Data(misfit), finding))
    }
}

/// The members that agree on a value.
struct Camp<'a, T> {
    value: T,
    first: Part<'a>,
    ranks: RankSet,
}

/// Two camps that disagree, the smaller first.
fn camps<'a, T: PartialEq>(
    parts: &[Part<'a>],
    value: impl Fn(&Part<'a>) -> Option<T>,
) -> Option<[Camp<'a, T>; 2]> {
    let mut valued = parts.iter().filter_map(|part| Some((*part, value(part)?)));
    let one = valued.next()?;
    let other = valued.find(|(_, differing)| *differing != one.1)?;
    let mut camps = [other, one].map(|(first, held)| {
        let agreeing = parts.iter().filter(|part| value(part).as_ref() == Some(&held));
        Camp { ranks: agreeing.map(|part| part.rank).collect(), value: held, first }
    });
    camps.sort_by_key(|camp| camp.ranks.len());
    Some(camps)
}
