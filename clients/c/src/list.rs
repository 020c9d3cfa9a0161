//! Walking the records under a prefix.

use std::{collections::VecDeque, mem::MaybeUninit};

use sealkv::{Absence, Prefix, Record, Store};

use crate::{
    call::{free, hand_out, required},
    record::RecordHandle,
    status::{Failure, Result, Status},
    store::StoreHandle,
    text::Text,
};

/// So many of the largest records take half a MiB.
const PAGE_RECORDS: usize = 32;

/// A walk over the records under a prefix. It holds no lock, so you may write while you walk.
pub struct ListHandle {
    store: Store,
    prefix: Prefix,
    /// The key after which the next page starts.
    after: Option<String>,
    page: VecDeque<Record>,
}

impl ListHandle {
    fn read_page_if_empty(&mut self) -> Result {
        if self.page.is_empty() {
            self.page = self.store.list(&self.prefix, self.after.as_deref(), PAGE_RECORDS)?.into();
            if let Some(last) = self.page.back() {
                self.after = Some(last.key().into_owned());
            }
        }
        Ok(())
    }
}

/// Starts a walk in key order over `prefix`, such as /personal/ACCOUNT_ID. `after` is NULL, or the
/// key after which to start. If there is no record and the store has not had its first sync, it
/// returns SEALKV_NOT_READY. Give the list to sealkv_list_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_list_open(
    store: Option<&StoreHandle>,
    prefix: Text,
    after: Text,
    out: Option<&mut MaybeUninit<*mut ListHandle>>,
) -> Status {
    hand_out(out, || {
        let mut list = ListHandle {
            store: required(store, "store")?.store.clone(),
            prefix: Prefix::new(prefix.required("prefix")?)?,
            after: after.optional("after")?.map(Into::into),
            page: VecDeque::new(),
        };
        list.read_page_if_empty()?;
        if list.page.is_empty() && list.store.awaits_first_mirror()? {
            return Err(Absence::NotReady.into());
        }
        Ok(list)
    })
}

/// The next record, or SEALKV_NOT_FOUND after the last. Give it to sealkv_record_free.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_list_next(
    list: Option<&mut ListHandle>,
    out: Option<&mut MaybeUninit<*mut RecordHandle>>,
) -> Status {
    hand_out(out, || {
        let list = required(list, "list")?;
        list.read_page_if_empty()?;
        let ended = || Failure::new(Status::SealkvNotFound, "the list has no further record");
        Ok(list.page.pop_front().ok_or_else(ended)?.into())
    })
}

/// Frees the list. The records that it has given stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn sealkv_list_free(list: Option<Box<ListHandle>>) {
    free(list);
}
