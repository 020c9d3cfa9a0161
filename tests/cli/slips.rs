//! A slip of the user's does no damage, and what people type works.

use std::{
    fs::{self, Permissions},
    io::{BufRead, BufReader},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Stdio,
};

use sealkv_testkit::{
    records::{json_lines, records},
    sandbox::Sandbox,
    signers::ALICE,
    wait::eventually,
};

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn no_output_lands_on_a_file_of_a_data_directory_by_any_path() {
    let sandbox = Sandbox::configured("");
    let _ = sandbox.pipe("content", "blob put b -").ok();
    sandbox.ok("--data other --backend sled put a v");
    sandbox.ok("key new me.key");
    for line in
        ["init did:web:a.example", "add-account did:web:b.example", "add-device second.json"]
    {
        sandbox.ok(&format!("private {line}"));
    }
    for command in ["key new", "private add-device"] {
        sandbox.run(&format!("{command} other/sealkv.toml")).says(2, "sealkv's own files");
    }
    symlink("sealkv-data/writer.key", sandbox.path("link")).unwrap();
    symlink("sealkv-data/node.key", sandbox.path("early")).unwrap();
    symlink("sealkv-data", sandbox.path("folder")).unwrap();
    fs::hard_link(sandbox.data().join("writer.key"), sandbox.path("hard")).unwrap();
    let keys =
        || ["sealkv-data/writer.key", "other/writer.key", "me.key"].map(|it| sandbox.read(it));
    let before = keys();

    for command in ["export", "snapshot export", "backup", "blob get b --out"] {
        for path in [
            "sealkv-data/writer.key",
            "sealkv-data/data.redb",
            "sealkv-data/journal.0",
            "sealkv-data/sealkv.toml",
            "sealkv-data/admin.token",
            "other/../folder/./sealkv.json",
            "link",
            "early",
            "hard",
            "other/writer.key",
            "other/data.sled/new",
            "me.key",
            "second.json",
        ] {
            sandbox.run(&format!("{command} {path}")).says(2, "sealkv's own files");
        }
        sandbox.ok(&format!("{command} sealkv-data/data.out"));
    }
    assert_eq!(keys(), before);
    assert_eq!(sandbox.ok("blob get b"), "content");
}

#[test]
fn a_link_to_a_disk_that_is_not_mounted_is_no_empty_store_and_no_empty_configuration() {
    for (link, flags) in [
        ("sealkv-data", ""),
        ("sealkv-data", "--data sealkv-data/"),
        ("mount", "--data mount/data"),
        ("sealkv-data/sealkv.toml", ""),
        ("sealkv-data/data.redb", ""),
        ("sealkv-data/writer.key", ""),
    ] {
        let sandbox = Sandbox::new();
        fs::create_dir_all(sandbox.path(link).parent().unwrap()).unwrap();
        symlink(sandbox.path("unmounted"), sandbox.path(link)).unwrap();
        sandbox.write("last", "good");
        for command in ["export last", "get a", "put a v", "id"] {
            let refused = sandbox.run(&format!("{flags} {command}"));
            assert!(refused.stderr.contains("is its disk mounted"), "{link}: {}", refused.stderr);
        }
        assert_eq!(sandbox.read("last"), b"good");
        assert!(!sandbox.path("unmounted").exists());
    }
}

#[test]
fn nothing_that_is_kept_is_made_from_a_directory_without_a_store() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("mount")).unwrap();
    sandbox.write("last", "good");
    let before = sandbox.files();
    for data in ["--data typo", "--data mount"] {
        for command in
            ["export last", "export", "snapshot export last", "backup last", "prove /tmp/a"]
        {
            sandbox.run(&format!("{data} {command}")).says(1, "holds no database");
        }
        assert!(sandbox.run(&format!("{data} list")).ok().stderr.contains("there is no store"));
    }
    for command in ["prune", "mail delete --all", "delete a", "delete --prefix a -y", "renew a"] {
        assert!(
            sandbox.run(&format!("--data mount {command}")).stderr.contains("there is no store")
        );
    }
    assert_eq!(sandbox.files(), before);
    sandbox.ok("--data mount id");
    sandbox.run("--data mount export last").says(1, "holds no database");
}

#[test]
fn a_directory_is_its_owners_alone_from_the_start_or_once_it_opens() {
    for backend in ["redb", "sled"] {
        let sandbox = Sandbox::new();
        let entries = || fs::read_dir(sandbox.data()).unwrap().map(|entry| entry.unwrap().path());
        let is_closed = |path: std::path::PathBuf| mode(path) & 0o077 == 0;
        let loosen = || {
            for path in entries().chain([sandbox.data()]) {
                fs::set_permissions(&path, Permissions::from_mode(mode(&path) | 0o055)).unwrap();
            }
        };
        sandbox.ok(&format!("--backend {backend} put a v"));
        assert!(entries().chain([sandbox.data()]).all(is_closed));
        loosen();
        sandbox.ok("get a");
        assert!(entries().chain([sandbox.data()]).all(is_closed));

        // A directory that has other uses keeps its mode, and so do the files that are not ours.
        sandbox.write("sealkv-data/notes.txt", "");
        loosen();
        sandbox.ok("compact");
        let open = Vec::from_iter(entries().filter(|path| !is_closed(path.clone())));
        assert_eq!((open, mode(sandbox.data())), (vec![sandbox.data().join("notes.txt")], 0o755));
    }
}

#[test]
fn units_are_taken_in_any_case_and_as_words_but_a_bare_m_is_refused() {
    let sandbox = Sandbox::new();
    let put = |ttl: &str| sandbox.command("put a v --ttl").arg(ttl).output().unwrap();
    for (text, seconds) in [
        ("1H", 3600),
        ("30m", 1800),
        ("30MIN", 1800),
        (" 2 Days ", 172_800),
        ("1 hour 30 Minutes", 5400),
        ("90000 milliseconds", 90),
        ("90000MS", 90),
    ] {
        assert!(put(text).status.success(), "{text}");
        assert_eq!(sandbox.json("get a")["TTL"], seconds * 1000, "{text}");
    }
    for text in ["30M", "1H30M"] {
        sandbox.run(&format!("put a v --ttl {text}")).says(2, "minutes or months");
    }
    sandbox.configure("policy.delete_window = '1 M'");
    sandbox.run("get a").says(2, "minutes or months");
}

#[test]
fn a_tilde_is_the_home_directory() {
    let sandbox = Sandbox::new();
    sandbox.write("etc/c.toml", "data = '~/store'\nkey = '~/me.key'");
    fs::create_dir(sandbox.path("home")).unwrap();
    for line in [
        "key new ~/me.key",
        "--config etc/c.toml put a mine",
        "--data=~/store --key=~/me.key export ~/out",
        "--data=~/store import ~/out",
    ] {
        let done = sandbox.command(line).env("HOME", sandbox.path("home")).output().unwrap();
        assert!(done.status.success(), "{line}: {done:?}");
    }
    assert_eq!(sandbox.ok("--data home/store --key home/me.key get a"), "mine");
}

#[test]
fn addresses_work_as_people_paste_them() {
    let (core, edge) = (Sandbox::new(), Sandbox::new());
    let key = core.json("put a mine")["key"].as_str().unwrap().to_owned();
    let node = core.serve("");
    let by_name = node.http().replace("127.0.0.1", "localhost");
    assert_eq!(edge.ok(&format!("--node {by_name} get {key}")), "mine");
    assert_eq!(edge.ok(&format!("--node {} get {key}", &by_name["localhost:".len()..])), "mine");
    // The directory's own node gets its token under that name too.
    assert_eq!(core.json(&format!("--node {by_name} status"))["node_id"], node.node_id());

    let (p2p, id) = (node.p2p(), node.node_id());
    edge.configure(&format!("[node]\ntrust = ' 0x{id}, '\nlisten = 0"));
    let _edge = edge.serve(&format!("--peer tcp://{p2p}/,{p2p},"));
    eventually("the edge has the record", || edge.run(&format!("get {key}")).stdout == b"mine");
    assert_eq!(edge.json("peer list")["peers"].as_array().unwrap().len(), 1);
}

#[test]
fn deleting_by_prefix_tells_the_count_and_needs_a_yes() {
    for is_served in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.write("sealkv-data/writer.key", hex::encode(ALICE.secret()));
        let records = records(&ALICE, "notes/", 300, 1);
        let _ = sandbox.pipe(json_lines(&records), "import -").ok();
        let _node = is_served.then(|| sandbox.serve(""));
        sandbox.ok("put notes2 stays");
        let _ = sandbox.pipe([1; 40_000], "blob put b -").ok();

        sandbox.pipe("yes\n", "delete --prefix notes").says(2, ": 300; give --yes");
        sandbox.run("delete --prefix nothing --yes").says(1, "nothing lies under");
        let unset = sandbox.command("delete --yes --prefix").arg("").output().unwrap();
        assert_eq!(unset.status.code(), Some(2));
        assert_eq!(sandbox.json("delete --prefix notes --yes")["deleted"], 300);
        assert_eq!(
            sandbox.json(&format!("delete --prefix /blob/{} -y", ALICE.account_id()))["deleted"],
            1
        );
        assert_eq!(sandbox.json("usage")["active_records"], 1);
    }
}

#[test]
fn on_a_terminal_only_the_records_that_were_confirmed_are_deleted() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    let sandbox = Sandbox::new();
    let _node = sandbox.serve("");
    sandbox.ok("put notes/a v");
    for (answer, arrives_meanwhile, left) in [("n", false, 1), ("y", true, 2), (" Yes\r", false, 0)]
    {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let terminal = fs::File::open(ptsname(&keyboard, []).unwrap().to_str().unwrap()).unwrap();
        let mut command = sandbox.command("delete --prefix notes");
        let mut child =
            command.stdin(terminal).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut question = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut question).unwrap();
        assert!(question.contains("Delete them?"), "{question}");
        if arrives_meanwhile {
            sandbox.ok("put notes/b v");
        }
        rustix::io::write(&keyboard, format!("{answer}\n").as_bytes()).unwrap();
        assert_eq!(child.wait().unwrap().success(), left == 0);
        assert_eq!(sandbox.json("usage")["active_records"], left);
    }
}
