//! Writing at a node as a program on it would, and entering that in the ledger.
//!
//! A write may be stored although its node crashes before it answers. The node cannot tell it from
//! one that was acknowledged, so the ledger holds it to the same promise.

use sealkv::{Draft, Error, Outcome, Prefix, Record, Signer, backend::Backend};
use sealkv_testkit::{clock::START, disk::RECORDS};

use super::{power::Operation, trace, world::World};

impl World {
    /// Writes a record, or a blob's parts, at `node`. Returns whether that was acknowledged.
    pub fn put(&mut self, node: usize, records: Vec<Record>) -> bool {
        self.begin(node, Operation::OwnWrite);
        let replaced = self.nodes[node].get(&sealkv::Key::new(records[0].key()).unwrap());
        let verdicts = self.nodes[node].store().put_many(records.clone());
        log::info!("put {}: {verdicts:?}", trace::brief(&records[0]));
        let is_stored = verdicts.is_ok_and(|verdicts| matches!(verdicts[0], Ok(Outcome::Stored)));
        if is_stored {
            self.ledger.acknowledge(node, START + self.now, records, replaced);
        }
        self.notice_commits(node);
        is_stored
    }

    /// Has `node` sign and store a record, a delete or a blob, as a program on it would.
    pub fn sign_and_put(&mut self, node: usize, signer: &Signer, draft: &Draft, is_blob: bool) {
        self.begin(node, Operation::OwnWrite);
        let store = self.nodes[node].store();
        let replaced = store.get(draft.key()).unwrap();
        let written =
            if is_blob { store.write_blob(signer, draft) } else { store.write(signer, draft) };
        match written {
            Ok(written) if written.outcome == Outcome::Stored => {
                log::info!("wrote {}", trace::brief(&written.record));
                let mut parts = vec![written.record];
                if is_blob {
                    let chunks = draft.key().as_str().replace("/manifest", "/chunk");
                    parts.extend(store.list(&Prefix::new(&chunks).unwrap(), None, 256).unwrap());
                }
                self.ledger.acknowledge(node, START + self.now, parts, replaced);
            }
            Err(Error::Storage(cause)) => {
                log::info!("could not write {}: {cause}", draft.key());
                // The call has not shown what it signed, so the ledger could not name a record
                // that an unsynced step has kept. Bursts cover that case.
                self.nodes[node].power().doom_unsynced();
            }
            other => log::info!("could not write {}: {other:?}", draft.key()),
        }
        self.notice_commits(node);
    }

    /// Writes records of new keys in one call, which a crash may cut short after any of them.
    pub fn put_burst(&mut self, node: usize, records: Vec<Record>) {
        self.begin(node, Operation::OwnWrite);
        let verdicts = self.nodes[node].store().put_many(records.clone());
        log::info!("put {} from {} on: {verdicts:?}", records.len(), trace::brief(&records[0]));
        self.notice_commits(node);
        for (place, record) in records.into_iter().enumerate() {
            let is_stored = match &verdicts {
                Ok(verdicts) => matches!(verdicts[place], Ok(Outcome::Stored)),
                Err(_) => {
                    self.nodes[node].disk.get(RECORDS, record.fields().key).unwrap().is_some()
                }
            };
            if is_stored {
                self.ledger.acknowledge(node, START + self.now, vec![record], None);
            }
        }
    }
}
