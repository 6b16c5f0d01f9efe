//! The calls to `get` that found the line empty, and the rule for waking them.
//!
//! No task fires the timers. One of the waiting calls sets an alarm for the earliest deadline instead; while none waits,
//! timers fire whenever the queue is next used.

use std::task::Waker;

use super::clock::Nanos;

/// Names one wait of one call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(u64);

#[derive(Default)]
pub(super) struct Waiters {
    /// A stack: the worker that ran last has the warmest cache, and the one with the alarm tends to stay at the bottom.
    parked: Vec<Parked>,
    /// Calls that were woken and have not yet come back for a key, or to give up.
    woken: usize,
    tickets: u64,
}

struct Parked {
    ticket: Ticket,
    waker: Waker,
    alarm: Option<Nanos>,
}

impl Waiters {
    #[inline]
    pub(super) fn any_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    /// Parks a call, and tells it when to wake itself if no other call will be up in time for `next_due`.
    pub(super) fn park(&mut self, waker: &Waker, next_due: Option<Nanos>) -> (Ticket, Option<Nanos>) {
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        let alarm = next_due.filter(|&due| !self.has_alarm_by(due));
        self.parked.push(Parked { ticket, waker: waker.clone(), alarm });
        (ticket, alarm)
    }

    /// Ends a wait, whether or not it was woken.
    pub(super) fn leave(&mut self, ticket: Ticket) {
        match self.parked.iter().rposition(|parked| parked.ticket == ticket) {
            Some(position) => drop(self.parked.remove(position)),
            None => self.woken -= 1,
        }
    }

    /// Picks a call to wake, if a key in line has none coming for it or nobody watches the next deadline.
    ///
    /// This is asked after every change, a call's leaving included. So a wake-up that reaches a cancelled call passes
    /// on to the next, and when many keys arrive at once each woken call wakes another.
    pub(super) fn wake_one(&mut self, in_line: usize, next_due: impl FnOnce() -> Option<Nanos>) -> Option<Waker> {
        let needed = in_line > self.woken || (self.woken == 0 && next_due().is_some_and(|due| !self.has_alarm_by(due)));
        let parked = self.parked.pop_if(|_| needed)?;
        self.woken += 1;
        Some(parked.waker)
    }

    pub(super) fn wake_all(&mut self) -> Vec<Waker> {
        self.woken += self.parked.len();
        self.parked.drain(..).map(|parked| parked.waker).collect()
    }

    fn has_alarm_by(&self, due: Nanos) -> bool {
        self.parked.iter().any(|parked| parked.alarm.is_some_and(|alarm| alarm <= due))
    }
}
