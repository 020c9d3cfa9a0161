//! Opening, closing and upkeep.

use super::{
    model::{Model, numbered},
    subject::Subject,
};
use crate::{
    Backend, Batch,
    Durability::{self, Deferred, Synced},
    Error, Result,
};

/// `close` keeps even deferred commits, and frees the files while the old handle still exists.
pub fn reopens_at_once_after_close(subject: &Subject) -> Result<()> {
    check_reopening(subject, Deferred, |backend| {
        backend.close()?;
        Ok(backend)
    })
}

/// A forgotten snapshot does not keep the files locked.
pub fn reopens_at_once_while_a_snapshot_is_alive(subject: &Subject) -> Result<()> {
    check_reopening(subject, Deferred, |backend| {
        let snapshot = backend.snapshot()?;
        assert!(snapshot.get("data", &[0; 4])?.is_some(), "a committed key is missing");
        backend.close()?;
        Ok(snapshot)
    })
}

/// Dropping a backend without `close` frees the files and keeps synced commits.
pub fn reopens_at_once_after_drop(subject: &Subject) -> Result<()> {
    check_reopening(subject, Synced, |backend| {
        drop(backend);
        Ok(())
    })
}

/// Writes, ends the backend and reopens it, while holding on to whatever `end` returns.
fn check_reopening<Kept>(
    subject: &Subject,
    durability: Durability,
    end: impl Fn(Box<dyn Backend>) -> Result<Kept>,
) -> Result<()> {
    let mut model = Model::default();
    let mut backend = subject.open()?;
    for round in 1..=3 {
        let before = backend.snapshot()?;
        let old_model = model.clone();
        let mut batch = numbered("data", 50 * u32::from(round), round, 100);
        batch.delete("data", u32::from(round).to_be_bytes());
        batch.put("large", [round], vec![round; 200_000]);
        model.commit(&*backend, batch, durability)?;
        old_model.check_all(&*before)?;
        drop(before);

        if !backend.is_persistent() {
            model = Model::default();
        }
        let _kept = end(backend)?;
        backend = subject.open()?;
        model.check_all(&*backend.snapshot()?)?;
    }
    Ok(())
}

/// A second open is [`Error::InUse`], or a separate empty store if the backend is not persistent.
pub fn second_open_never_shares_the_data(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let mut model = Model::default();
    model.commit(&*backend, numbered("data", 10, 0, 10), Synced)?;
    let second = subject.open();
    if backend.is_persistent() {
        assert!(matches!(second, Err(Error::InUse(_))), "expected InUse, found {second:?}");
    } else {
        Model::default().check_all(&*second?.snapshot()?)?;
    }
    model.commit(&*backend, numbered("data", 10, 1, 10), Synced)?;
    model.check_all(&*backend.snapshot()?)
}

/// After `close` every call is [`Error::Closed`], except a second `close`.
pub fn calls_after_close_are_refused(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    backend.close()?;
    let errors = [
        ("snapshot", backend.snapshot().err()),
        ("commit", backend.commit(numbered("data", 1, 0, 1), Synced).err()),
        ("empty commit", backend.commit(Batch::new(), Deferred).err()),
        ("flush", backend.flush().err()),
        ("compact", backend.compact().err()),
        ("size_bytes", backend.size_bytes().err()),
    ];
    for (call, error) in errors {
        assert!(matches!(error, Some(Error::Closed)), "{call} after close gave {error:?}");
    }
    backend.close()
}

/// Upkeep changes nothing that a reader sees, and `flush` makes deferred commits last.
pub fn flush_and_compact_keep_data(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    let mut model = Model::default();
    model.commit(&*backend, numbered("data", 300, 0, 500), Deferred)?;
    let before = backend.snapshot()?;
    let old_model = model.clone();
    model.commit(&*backend, numbered("data", 200, 1, 500), Deferred)?;
    backend.flush()?;
    match backend.compact() {
        Ok(()) | Err(Error::Busy) => old_model.check_all(&*before)?,
        Err(other) => return Err(other),
    }
    drop(before);

    model.commit(&*backend, numbered("data", 100, 2, 500), Deferred)?;
    backend.compact()?;
    model.check_all(&*backend.snapshot()?)?;

    model.commit(&*backend, numbered("later", 10, 3, 500), Deferred)?;
    backend.flush()?;
    model.check_all(&*backend.snapshot()?)?;
    if backend.is_persistent() {
        drop(backend);
        model.check_all(&*subject.open()?.snapshot()?)?;
    }
    Ok(())
}

/// `size_bytes` accounts for data that cannot be compressed, in small values and in large.
pub fn size_grows_with_data(subject: &Subject) -> Result<()> {
    let backend = subject.open()?;
    backend.commit(numbered("small", 1024, 0, 512), Synced)?;
    backend.commit(numbered("large", 6, 1, 256 << 10), Synced)?;
    let size = backend.size_bytes()?;
    assert!(size >= 2 << 20, "2 MiB of random data is said to take {size} bytes");
    Ok(())
}
