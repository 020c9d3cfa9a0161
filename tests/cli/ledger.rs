//! Inspecting a ledger, and taking the height from it.

use sealkv::ledger::{Block, VestingSchedule, VestingType};
use sealkv_testkit::sandbox::Sandbox;

#[test]
fn the_ledger_is_shown_and_can_be_the_height_source() {
    let sandbox = Sandbox::new();
    sandbox.run("ledger head").says(1, "no block");
    sandbox.run("ledger account 12").says(2, "64 hex digits");
    sandbox.ok("put offer yes --expiry-height 5");

    let (store, ledger) =
        sealkv::Options::default().open_with_ledger(sandbox.data(), Default::default()).unwrap();
    ledger.commit_block(&Block::at(9), &[], |update| update.credit(&[0xab; 32], 7)).unwrap();
    let schedule = VestingSchedule {
        address: vec![1; 32],
        schedule_id: 3,
        amount: 1000,
        start_time: 0,
        duration: 100,
        cliff: 20,
        vesting_type: VestingType::Cliff,
        vested_amount: 0,
        released_amount: 0,
    };
    ledger.create_vesting(&schedule).unwrap();
    let root = hex::encode(ledger.state_root().unwrap());
    store.close().unwrap();

    assert_eq!(sandbox.json("ledger head")["height"], 9);
    assert_eq!(sandbox.json(&format!("ledger account 0x{}", "AB".repeat(32)))["balance"], "7");
    assert_eq!(sandbox.json("ledger root")["state_root"], root);
    assert_eq!(sandbox.json("ledger vesting --at 60")["releasable"], "500");
    assert_eq!(sandbox.json("ledger stats")["columns"]["blocks"], 1);

    sandbox.configure("[ledger]\nheight_source = true");
    assert_eq!(sandbox.json("ledger head")["height"], 9);
    sandbox.run("put late yes --expiry-height 8").says(1, "");
    sandbox.configure("");
    sandbox.ok("put late yes --expiry-height 8");
}
