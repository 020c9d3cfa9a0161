//! A session that asks about ranges instead of pages.

use super::{Flow, Plan, Session};
use crate::{
    sync::{
        fault::{Abort, Offence},
        link::{Link, Report},
        pull::{
            Progress,
            walk::{Findings, Walk},
        },
    },
    wire::{Answer, Ask, Message, RangeReply, RangeRequest},
};

#[derive(Debug)]
pub(super) struct Reconciling {
    /// The last one sent.
    pub request: RangeRequest,
    /// `None` while a task has it.
    walk: Option<Box<Walk>>,
    /// The reply that is to be compared next.
    answers: Option<Vec<Answer>>,
}

impl Reconciling {
    pub fn new(request: RangeRequest, is_mirror: bool) -> Self {
        Self { request, walk: Some(Box::new(Walk::new(is_mirror))), answers: None }
    }
}

impl Session {
    pub fn handle_ranges(&mut self, link: &mut Link, reply: RangeReply) -> Result<(), Abort> {
        let Some(state) = &mut self.reconciling else { return Err(Offence::StrayPage.into()) };
        if let Some(key) = link.trusted_id() {
            if !reply.is_signed_by(&key, link.magic(), &state.request) {
                return Err(Offence::BadSignature.into());
            }
            link.is_proven = true;
        }
        state.answers = Some(reply.answers);
        self.first_page.get_or_insert(link.now);
        self.flow = Flow::Comparing;
        Ok(())
    }

    pub(super) fn compare(&mut self, link: &mut Link) {
        // What the source sent before its snapshot must be in our tree too.
        let may_start = link.in_flight == 0 || self.progress.pages > 0;
        let (id, filters, permit) = (self.id(), self.filters.clone(), self.permit.clone());
        let Some(state) = self.reconciling.as_mut().filter(|_| may_start) else { return };
        let (Some(answers), Some(mut walk)) = (state.answers.take(), state.walk.take()) else {
            return;
        };
        link.spawn(move |replica| {
            let _permit = permit;
            let findings = walk.compare(&replica.store, &filters, answers);
            Report::Pull(id, Progress::Compared(findings.map(|findings| (walk, findings))))
        });
    }

    pub fn handle_findings(
        &mut self,
        link: &mut Link,
        mut walk: Box<Walk>,
        findings: Findings,
    ) -> Result<(), Abort> {
        self.count(link, &findings.records)?;
        if matches!(self.plan, Plan::Undecided { .. }) {
            link.charge_scan(self.first_page.unwrap_or(link.now));
            self.plan = match self.progress.is_mirror {
                true if walk.has_records_to_visit() => Plan::Queued(Vec::new()),
                true => Plan::DeletesOnly,
                false => Plan::Merge,
            };
        }
        self.covered = findings.covered;
        self.take(link, findings.records);

        let Some(state) = &mut self.reconciling else { return Ok(()) };
        if walk.is_done() {
            self.flow = Flow::Received;
            link.send(&Message::RangeRequest(RangeRequest { ask: Ask::Close, ..state.request }));
        } else {
            self.flow = Flow::MayAsk;
            state.request.ask = Ask::Ranges(walk.next_ranges());
            state.walk = Some(walk);
        }
        Ok(())
    }
}
