//! `blob`.

use sealkv::record::Hash;
use sealkv_testkit::sandbox::Sandbox;
use serde_json::json;

#[test]
fn a_blob_is_read_by_name_account_or_key_and_deleted_whole() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let content: Vec<u8> = (0..200_000).map(|_| random.u8(..)).collect();
    let put = sandbox.pipe(&content, "blob put photo - --json").ok().json();
    let account = sandbox.id("account_id");
    let key = format!("/blob/{account}/photo/manifest");
    assert_eq!((&put["key"], &put["changed"]), (&json!(key), &json!(true)));
    for name in ["photo", &format!("{account}/photo"), &format!("/blob/{account}/photo"), &key] {
        assert_eq!(sandbox.run(&format!("blob get {name}")).ok().stdout, content);
    }
    assert_eq!(
        sandbox.json("blob get photo --out copy"),
        json!({"key": key, "size": 200_000, "sha256": Hash::of(&content)})
    );
    assert_eq!(sandbox.read("copy"), content);

    sandbox.run(&format!("delete /blob/{account}/photo/chunk/0")).says(1, "by its manifest");
    sandbox.ok("blob delete photo");
    sandbox.run("blob get photo --out copy").says(1, "not found");
    assert_eq!(sandbox.read("copy"), content);
    assert_eq!(sandbox.json("usage")["active_records"], 0);
}

#[test]
fn json_carries_the_content_and_the_manifest_deletes_the_blob() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "abc");
    let key = sandbox.json("blob put small file")["key"].take();
    assert_eq!(sandbox.json("blob get small")["content"], "YWJj");
    sandbox.ok(&format!("delete {}", key.as_str().unwrap()));
    sandbox.run("blob delete small").says(1, "not found");
}

#[test]
fn an_empty_or_oversized_blob_is_refused() {
    let sandbox = Sandbox::configured("policy.blobs.total_bytes = '1KiB'");
    sandbox.pipe("", "blob put a -").says(1, "empty");
    sandbox.pipe([0; 1025], "blob put a -").says(1, "limit of 1024 bytes");
    let _ = sandbox.pipe([0; 1024], "blob put a -").ok();
}

#[test]
fn an_oversized_file_is_told_the_limit_and_its_setting() {
    let sandbox = Sandbox::new();
    sandbox.write("file", vec![0; (1 << 20) + 1]);
    sandbox.run("blob put a file").says(1, "1048576 bytes").says(1, "policy.blobs.total_bytes");
}

#[test]
fn blobs_are_listed_by_name_with_their_size() {
    for is_served in [false, true] {
        let sandbox = Sandbox::new();
        let _node = is_served.then(|| sandbox.serve(""));
        for (line, size) in [("a", 150_000), ("a.b --seal", 1), ("manifest", 2), ("gone", 3)] {
            let _ = sandbox.pipe(vec![1; size], &format!("blob put {line} -")).ok();
        }
        sandbox.ok("blob delete gone");
        let listed = sandbox.run("blob list --json").ok().json_lines();
        let listed =
            Vec::from_iter(listed.iter().map(|it| json!([it["name"], it["size"], it["sealed"]])));
        assert_eq!(
            json!(listed),
            json!([["a.b", 110, true], ["a", 150_000, false], ["manifest", 2, false]])
        );
    }
}
