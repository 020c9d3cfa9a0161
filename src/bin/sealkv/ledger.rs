//! `ledger head`, `account`, `root`, `vesting` and `stats`.

use clap::Subcommand;
use sealkv::ledger::{
    Address, Ledger, VestingSchedule,
    column::{self, VESTING},
};
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::{Failure, Result},
    output::{self, Extent},
};

/// Inspect the chain state that a node keeps in the data directory
#[derive(Debug, Subcommand)]
pub enum Inspect {
    /// Show the newest block
    #[command(after_help = "Example:\n  sealkv ledger head --json")]
    Head,
    /// Show an account's balance and nonce
    #[command(after_help = "Example:\n  sealkv ledger account $ADDRESS")]
    Account {
        /// 64 hex digits
        #[arg(value_parser = parse_address)]
        address: Address,
    },
    /// Compute the state root and the database root, by reading the whole ledger
    #[command(after_help = "Example:\n  sealkv ledger root")]
    Root,
    /// Show vesting schedules, and what they could pay
    #[command(
        after_help = "Examples:\n  sealkv ledger vesting\n  sealkv ledger vesting 7 --at 1800000000"
    )]
    Vesting {
        /// A schedule's id [default: all]
        id: Option<u64>,
        /// The Unix time to judge them at [default: now]
        #[arg(long, value_name = "SECONDS")]
        at: Option<u64>,
    },
    /// Count each column's entries
    #[command(after_help = "Example:\n  sealkv ledger stats")]
    Stats,
}

impl Inspect {
    pub fn run(self, context: &Context) -> Result {
        context.with_store(Access::Read, |store| {
            let ledger = context.ledger(store)?;
            match self {
                Self::Head => head(context, ledger),
                Self::Account { address } => account(context, ledger, &address),
                Self::Root => root(context, ledger),
                Self::Vesting { id, at } => {
                    vesting(context, ledger, id, at.unwrap_or(store.now().time.0 / 1000))
                }
                Self::Stats => stats(context, ledger),
            }
        })
    }
}

fn parse_address(text: &str) -> Result<Address, &'static str> {
    let digits = text.trim().to_lowercase();
    let digits = digits.strip_prefix("0x").unwrap_or(&digits);
    hex::FromHex::from_hex(digits).map_err(|_| "an address is 64 hex digits")
}

fn head(context: &Context, ledger: &Ledger) -> Result {
    let block = ledger.head()?.ok_or_else(|| Failure::Refused("the ledger has no block".into()))?;
    let height = block.height;
    let time = block.timestamp;
    let hash = hex::encode(block.hash);
    let parent = hex::encode(block.parent_hash);
    context.output.print(
        &json!({"height": height, "timestamp": time, "hash": hash, "parent_hash": parent}),
        format_args!("height  {height}\ntime    {time}\nhash    {hash}\nparent  {parent}"),
    )
}

fn account(context: &Context, ledger: &Ledger, address: &Address) -> Result {
    let sealkv::ledger::Account { balance, nonce } = ledger.account(address)?;
    context.output.print(
        &json!({"address": hex::encode(address), "balance": balance.to_string(), "nonce": nonce}),
        format_args!("balance  {balance}\nnonce    {nonce}"),
    )
}

fn root(context: &Context, ledger: &Ledger) -> Result {
    let view = ledger.view()?;
    let bar = output::progress("hashing", Extent::Unknown);
    let state = hex::encode(view.state_root()?);
    context.stop.check()?;
    let database = hex::encode(view.database_root()?);
    drop(bar);
    context.output.print(
        &json!({"state_root": state, "database_root": database}),
        format_args!("state     {state}\ndatabase  {database}"),
    )
}

fn vesting(context: &Context, ledger: &Ledger, id: Option<u64>, now: u64) -> Result {
    let view = ledger.view()?;
    if let Some(id) = id {
        let missing = || Failure::not_found(&format!("vesting schedule {id}"));
        return show_schedule(context, &view.get(VESTING, &id)?.ok_or_else(missing)?, now);
    }
    for entry in view.iter_cf(VESTING.name())? {
        context.stop.check()?;
        let (key, value) = entry?;
        show_schedule(context, &VESTING.decode(&key, &value)?, now)?;
    }
    Ok(())
}

fn show_schedule(context: &Context, schedule: &VestingSchedule, now: u64) -> Result {
    let VestingSchedule { schedule_id: id, vesting_type, amount, released_amount, .. } = schedule;
    let address = hex::encode(&schedule.address);
    let releasable = schedule.releasable(now);
    let json = json!({
        "id": id,
        "address": address,
        "type": vesting_type,
        "start_time": schedule.start_time,
        "duration": schedule.duration,
        "cliff": schedule.cliff,
        "amount": amount.to_string(),
        "vested": schedule.vested(now).to_string(),
        "released": released_amount.to_string(),
        "releasable": releasable.to_string(),
        "locked": schedule.locked(now).to_string(),
        "completed": schedule.is_completed(now),
    });
    let amounts = format!("amount {amount}, released {released_amount}, releasable {releasable}");
    context.output.print(&json, format_args!("{id}  {vesting_type:?}  {address}  {amounts}"))
}

fn stats(context: &Context, ledger: &Ledger) -> Result {
    let view = ledger.view()?;
    let size = ledger.backend().size_bytes().map_err(sealkv::Error::from)?;
    let mut json = json!({"columns": {}, "disk_usage_bytes": size});
    let mut text = String::new();
    for column in column::ALL {
        context.stop.check()?;
        let count = view.count(column)?;
        json["columns"][column] = count.into();
        text += &format!("{column:<17}{count}\n");
    }
    context.output.print(&json, format_args!("{text}database bytes   {size}"))
}
