//! Keeping glibc's allocator within the memory budget.

use std::{env, os::unix::process::CommandExt, process::Command};

const ARENAS: &str = "MALLOC_ARENA_MAX";

/// Starts this program again with one arena, unless the user has chosen a number.
///
/// By default each thread has its own, and every one that reads the store grows to the size of
/// the page cache. glibc reads the setting only before `main`.
pub fn use_one_arena() {
    let mut arguments = env::args_os();
    let (None, Ok(program), Some(name)) =
        (env::var_os(ARENAS), env::current_exe(), arguments.next())
    else {
        return;
    };
    // Under a loader or an emulator the running file is not this program.
    if program.file_name() == std::path::Path::new(&name).file_name() {
        // It returns only if it fails, which costs memory and nothing else.
        let _ = Command::new(program).arg0(name).args(arguments).env(ARENAS, "1").exec();
    }
}
