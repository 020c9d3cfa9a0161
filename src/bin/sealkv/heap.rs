//! Keeping glibc's allocator within the memory budget.

use std::{env, os::unix::process::CommandExt, process::Command};

const ARENAS: &str = "MALLOC_ARENA_MAX";

/// Starts this program again with one arena, unless the user has chosen a number.
///
/// By default glibc gives each thread an arena of its own, and the arena of every thread that reads
/// the store grows to the size of the page cache. glibc reads the setting only before `main`, so
/// the program must be started again.
pub fn use_one_arena() {
    if env::var_os(ARENAS).is_some() {
        return;
    }
    let Ok(program) = env::current_exe() else { return };
    let mut arguments = env::args_os();
    let Some(name) = arguments.next() else { return };
    // Under a loader or an emulator, `current_exe` is that tool, which must not be started.
    if program.file_name() == std::path::Path::new(&name).file_name() {
        // `exec` returns only if it fails. The program then runs on, and only uses more memory.
        let _ = Command::new(program).arg0(name).args(arguments).env(ARENAS, "1").exec();
    }
}
