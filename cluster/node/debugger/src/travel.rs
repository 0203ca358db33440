//! Runs a rank to a moment. The rank counts by itself, and traps when it is there.

use std::mem::offset_of;

use haloscope_base::Rank;
use haloscope_base::maps::mappings;
use haloscope_base::moment::{Moment, Rest, Tick};
use haloscope_inspection::{Aim, Frame, Reason};
use haloscope_trail::dial::{Count, DIAL, Dial};
use serde_json::Value;

use crate::clock::Clock;
use crate::command::ThreadId;
use crate::error::unless_refused;
use crate::goal::{Goal, Leg, Move};
use crate::{Debugger, Result};

impl Debugger {
    /// Sets a stopped rank going. It stops at once if it is there already, or beyond.
    pub fn travel(&mut self, rank: Rank, aim: Aim) -> Result<()> {
        self.reclaim(rank)?;
        let (now, clock) = (self.moment(rank)?, self.clock(rank)?);
        let leg = match (&aim.moment, now, clock) {
            (None, _, clock) => {
                clock.map(|it| self.set_target(rank, it, Tick::default())).transpose()?;
                Some(Leg::ToTick)
            }
            (Some(to), Some(now), Some(clock))
                if now < *to || to.rest == Rest::Somewhere && now.tick == to.tick =>
            {
                let thread = self.inferior(rank)?.thread;
                let is_in_line = self.tick_of(rank, thread, &clock)? == Some(to.tick);
                let target = if to.rest == Rest::Somewhere { to.tick.next() } else { to.tick };
                self.set_target(rank, clock, target)?;
                Some(if is_in_line && to.rest != Rest::Somewhere {
                    Leg::AtTick
                } else {
                    Leg::ToTick
                })
            }
            _ => None,
        };
        let there = Goal::Here(Reason::Past { is_missed: false });
        self.take_turn(rank, leg.map_or(there, |leg| Goal::Moment(aim, leg)))
    }

    /// Ends a rank's travel, wherever it has got to.
    pub fn settle(&mut self, rank: Rank) -> Result<()> {
        if let Some(clock) = self.clock(rank)? {
            clock.write(DIAL + offset_of!(Dial, target) as u64, Tick::default())?;
        }
        self.inferior(rank)?.goal = Goal::Run;
        Ok(())
    }

    /// A stopped rank moves no messages, and one that is still on its way may need it to.
    pub fn nudge(&mut self, rank: Rank) -> Result<()> {
        let is_main =
            self.inferior(rank).is_ok_and(|it| it.threads.keys().next() == Some(&it.thread));
        if is_main
            && self.stack(rank)?.first().is_some_and(Frame::is_user)
            && self.gpu_place(rank)?.is_none()
        {
            self.read_symbols(rank, |library| library.contains("libhaloscope_tracer"))?;
            let call =
                "-data-evaluate-expression --language c \"((void (*)())haloscope_mpi_progress)()\"";
            unless_refused(self.mi_calling(rank, call))?;
        }
        Ok(())
    }

    /// Other threads, and later ones, set their own alarms.
    fn set_target(&mut self, rank: Rank, mut clock: Clock, target: Tick) -> Result<()> {
        clock.dial.target = target;
        clock.write(DIAL + offset_of!(Dial, target) as u64, target)?;
        let thread = self.inferior(rank)?.thread;
        let address = self.count_of(rank, thread, &clock)?;
        let count = clock.read::<Count>(address);
        count.map_or(Ok(()), |it| clock.write(address, clock.dial.wound(it.role, it.lines())))
    }

    /// Whether a stop is a tick's trap, which is then no concern of the user's.
    pub(crate) fn hear_alarm(
        &mut self,
        rank: Rank,
        thread: ThreadId,
        event: &Value,
        is_back_in_line: bool,
    ) -> Result<bool> {
        if event["signal-name"] != "SIGTRAP" || !self.clock(rank)?.is_some_and(|it| it.take_ring())
        {
            return Ok(false);
        }
        let inferior = self.inferior(rank)?;
        if let Goal::Moment(_, leg) = &mut inferior.goal {
            *leg = if is_back_in_line { Leg::AtTick } else { Leg::Trapped };
            inferior.select(thread);
        }
        Ok(true)
    }

    pub(crate) fn next_leg(&mut self, rank: Rank, aim: Aim, leg: Leg) -> Result<Move> {
        let (command, next) = match leg {
            Leg::ToTick => ("-exec-continue".to_owned(), leg),
            Leg::Trapped => ("-exec-step-instruction".to_owned(), Leg::AtTick),
            Leg::AtTick | Leg::ToRest(_) => {
                match self.rest_of_way(rank, aim.moment.as_ref(), leg)? {
                    Ok(address) => (
                        format!("-interpreter-exec console \"advance *{address:#x} &\""),
                        Leg::ToRest(address),
                    ),
                    Err(reason) => return self.finish_travel(rank, &aim, reason),
                }
            }
        };
        self.inferior(rank)?.goal = Goal::Moment(aim, next);
        Ok(Move::Go(command))
    }

    /// The address to go on to, or else why the rank stops here.
    fn rest_of_way(
        &mut self,
        rank: Rank,
        to: Option<&Moment>,
        leg: Leg,
    ) -> Result<std::result::Result<u64, Reason>> {
        let (pid, thread) = self.inferior(rank).map(|it| (it.pid, it.thread))?;
        let stop = |is_missed| Ok(Err(Reason::Past { is_missed }));
        let Some(clock) = Clock::of(pid) else { return stop(true) };
        let tick = self.tick_of(rank, thread, &clock)?;
        if let Leg::ToRest(address) = leg {
            let is_there =
                tick == to.map(|it| it.tick) && self.register(rank, 0, "$pc")? == address;
            return if is_there { stop(false) } else { Ok(Ok(address)) };
        }
        if let Some(reason) = self.reached_limit(rank, &clock) {
            return Ok(Err(reason));
        }
        let Some(to) = to else { return stop(true) };
        match &to.rest {
            Rest::At(place) if tick == Some(to.tick) => {
                // In case it takes another way through the line.
                self.set_target(rank, clock, to.tick.next())?;
                place.address(&mappings(pid)).map_or(stop(true), |it| Ok(Ok(it)))
            }
            Rest::Start => stop(tick != Some(to.tick)),
            _ => stop(false),
        }
    }

    fn finish_travel(&mut self, rank: Rank, aim: &Aim, arrival: Reason) -> Result<Move> {
        let stack = self.stack(rank)?;
        let level = stack.iter().position(|it| it.location.is_some() && it.location == aim.line);
        self.inferior(rank)?.goal = match level {
            // The last line to begin was one of a function that the wanted line has called.
            Some(level @ 1..) => Goal::Out { depth: self.depth(rank)? - level, arrival },
            _ if aim.enters && stack.first().is_some_and(crate::fortran::is_in_head) => {
                self.line_goal(rank, false, arrival)?
            }
            _ => return Ok(Move::Arrived(arrival)),
        };
        self.next_move(rank, false)
    }
}
