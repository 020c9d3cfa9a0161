//! Opening a directory's database so that it can be opened again behind its handles.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use sealkv_backend::Backend;

use super::{
    database::Database,
    directory::DataDir,
    disk::Disk,
    kind::{Access, BackendKind},
};
use crate::Result;

impl DataDir {
    /// Opens the directory's database. It calls `open` for its backend, now and whenever it has to
    /// open that again.
    pub(crate) fn open_database(
        &self,
        access: Access,
        open: impl Fn(&Self, Access) -> Result<Arc<dyn Backend>> + Send + Sync + 'static,
    ) -> Result<Arc<Database>> {
        if self.backend() == BackendKind::Memory {
            return Ok(Database::of(open(self, access)?));
        }
        let (first, later) = (self.clone(), self.for_reopening()?);
        let disk = Disk::new(later.path().to_owned(), self.backend().spare_bytes());
        let was_opened = AtomicBool::new(false);
        let open = move |access| {
            if !was_opened.swap(true, SeqCst) {
                return open(&first, access);
            }
            later.refuse_if_emptied(!later.current_path().exists())?;
            open(&later, access)
        };
        Database::open(Box::new(open), access, disk)
    }
}
