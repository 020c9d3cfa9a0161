//! `mail`.

use std::time::Duration;

use sealkv::{Draft, Key, record::Timestamp};
use sealkv_testkit::{records::json_lines, sandbox::Sandbox, signers::BOB};

use crate::sealing::copy;

fn column(listing: &str, index: usize) -> Vec<&str> {
    listing.lines().map(|line| line.split('\t').nth(index).unwrap()).collect()
}

#[test]
fn mail_is_sealed_unless_plain_and_a_reply_finds_the_senders_key() {
    let (sender, reader, onlooker) = (Sandbox::new(), Sandbox::new(), Sandbox::new());
    let mailbox = reader.id("account_id");
    sender.run(&format!("mail send {mailbox} secret")).says(1, "public key");
    sender.ok(&format!("mail send {} secret", reader.id("pubkey")));
    sender.ok(&format!("mail send {mailbox} postcard --plain"));
    copy(&sender, &reader);
    copy(&sender, &onlooker);
    assert_eq!(column(&reader.ok("mail list"), 2), ["secret", "postcard"]);
    assert_eq!(column(&onlooker.ok(&format!("mail list {mailbox}")), 2), ["(sealed)", "postcard"]);
    assert_eq!(reader.json("mail list --limit 1")["opened"], "c2VjcmV0");

    reader.ok(&format!("mail send {} thanks", sender.id("account_id")));
    copy(&reader, &sender);
    assert_eq!(column(&sender.ok("mail list"), 2), ["thanks"]);
}

#[test]
fn mail_is_listed_by_time_and_deleted_by_name_or_all() {
    for is_served in [false, true] {
        let sandbox = Sandbox::new();
        let owner = sandbox.id("account_id").parse().unwrap();
        let now = Timestamp(std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64);
        let messages = [("d", 72), ("c", 48), ("b", 3), ("a", 1)].map(|(id, hours_ago)| {
            let key = Key::message(owner, BOB.account_id(), id).unwrap();
            let draft = Draft::new(&key, id).ttl(Duration::from_secs(7 * 86_400));
            draft.sign(&BOB, 1, Timestamp(now.0 - hours_ago * 3_600_000)).unwrap()
        });
        let _ = sandbox.pipe(json_lines(&messages), "import -").ok();
        let _node = is_served.then(|| sandbox.serve(""));
        let texts = |flags: &str| column(&sandbox.ok(&format!("mail list {flags}")), 2).concat();

        let listing = sandbox.ok("mail list");
        assert_eq!(column(&listing, 1)[0], BOB.account_id().to_string());
        let (keys, dates) = (column(&listing, 0), column(&listing, 3));
        assert_eq!([texts(""), texts("--since 4H")], ["dcba", "ba"]);
        for date in [dates[1], &dates[1][..16], &dates[1][..10]] {
            assert_eq!(texts(&format!("--since {date}")), "cba");
        }
        assert_eq!(texts(&format!("--after {} --limit 2", keys[0])), "cb");
        for date in ["2027-13-01", "2027-01-01T08:00:00.000+02:00", "2027-01-01T08:00:00.000-02:00"]
        {
            sandbox.run(&format!("mail list --since {date}")).says(2, "a date in UTC");
        }

        sandbox.run("mail delete").says(2, "required");
        sandbox.run(&format!("mail delete {} nothing", keys[0])).says(1, "nothing was deleted");
        let id = keys[2].rsplit('/').next().unwrap();
        assert_eq!(sandbox.json(&format!("mail delete {} {id} {id}", keys[0]))["deleted"], 2);
        assert_eq!(texts(""), "ca");
        assert_eq!(sandbox.json("mail delete --all")["deleted"], 2);
        assert_eq!(texts(""), "");
    }
}

#[test]
fn the_senders_share_is_a_setting() {
    let sandbox = Sandbox::configured("[policy.messages]\ncount = 4\nsender_percent = '50%'");
    let send = format!("mail send {} hello", sandbox.id("account_id"));
    sandbox.ok(&send);
    sandbox.ok(&send);
    sandbox.run(&send).says(1, "50%");
    sandbox.configure("policy.messages.sender_percent = 0");
    sandbox.run(&send).says(2, "from 1 to 100");
}
