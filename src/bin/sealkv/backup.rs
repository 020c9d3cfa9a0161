//! `backup` and `restore`.

use std::{
    io::{self, IsTerminal, Read, Write},
    path::PathBuf,
};

use bytesize::ByteSize;
use clap::Args;
use sealkv::{
    DirectoryProblem,
    store::{Contents, verify_backup},
};

use crate::{
    context::{Access, Context},
    destination::{self, Readers, Stoppable},
    failure::{Failure, Result},
    input::Input,
    output::{self, Extent},
    records::Records,
};

/// Save the whole database as of one instant, whether its node is running or not
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv backup monday.backup
  sealkv backup - | zstd > monday.backup.zst

A backup holds private events, so the file is readable by its owner alone. It holds no keys: copy
writer.key and node.key yourself.")]
pub struct Backup {
    /// Where to write it; - is standard output
    file: PathBuf,
}

/// Fill a data directory that has no database from a backup
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sealkv --data restored restore monday.backup
  sealkv --data restored --backend sled restore monday.backup
  sealkv restore --dry-run monday.backup")]
pub struct Restore {
    /// The backup; - is standard input
    file: PathBuf,
    /// Only check that the backup is whole
    #[arg(long)]
    dry_run: bool,
}

impl Backup {
    pub fn run(self, context: &Context) -> Result {
        let write = |to: &mut dyn Write| {
            let bar = output::progress("backing up", Extent::Bytes(None));
            let to = bar.wrap_write(Stoppable { to, stop: &context.stop });
            write_backup(context, to).map_err(|failure| context.stop.explain(failure))
        };
        match destination::named_file(context, Some(&self.file))? {
            Some(path) => {
                let contents = destination::save(Readers::OwnerAlone, &path, write)?;
                report(context, "backed up", contents)
            }
            None if io::stdout().is_terminal() => {
                Err(Failure::Usage("a backup is not text; name a file, or use a pipe".into()))
            }
            None => {
                write(&mut io::stdout().lock())?;
                Ok(())
            }
        }
    }
}

fn write_backup(context: &Context, mut to: impl Write) -> Result<Contents> {
    context.with_records(Access::ReadExisting, |records| match records {
        Records::Local(store) if !store.backend().is_persistent() => {
            Err(context.directory_failure(DirectoryProblem::Empty))
        }
        Records::Local(store) => Ok(store.backup(&mut to)?),
        Records::Remote(node) => {
            let from = Input::of(node.download("/admin/backup")?, None, &context.stop)?;
            let contents = verify_backup(Tee { from, to: &mut to })?;
            to.flush()?;
            Ok(contents)
        }
    })
}

/// A reader that also writes everything that it reads to `to`.
struct Tee<R, W> {
    from: R,
    to: W,
}

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(buffer)?;
        self.to.write_all(&buffer[..count])?;
        Ok(count)
    }
}

impl Restore {
    pub fn run(self, context: &Context) -> Result {
        let input = Input::open(&self.file, &context.stop)?;
        let bar = output::progress("reading", Extent::Bytes(input.size_bytes));
        let input = bar.wrap_read(input);
        let contents = if self.dry_run {
            verify_backup(input)
        } else {
            context.options.clone().restore(context.directory.path(), input)
        };
        drop(bar);
        let contents = contents.map_err(|error| context.stop.explain(error))?;
        report(context, if self.dry_run { "verified" } else { "restored" }, contents)
    }
}

fn report(context: &Context, done: &str, contents: Contents) -> Result {
    let Contents { columns, rows, bytes, .. } = contents;
    let text = format!("{done} {rows} rows in {columns} columns, {}", ByteSize(bytes));
    context.output.print(&contents, text)
}
