//! `sealkv::remote`

use std::{fmt::Debug, time::Duration};

use sealkv::{
    Result,
    host::{Chain, Contracts, Resolver, Unreachable},
    record::Height,
    remote::{ChainRpc, Limits, NameService},
};

fn chain_rpc() {
    implements!(ChainRpc: Send + Sync + Debug + Chain + Contracts);
    let _: fn(&str, Limits) -> Result<ChainRpc> = ChainRpc::new;
    let _: fn(ChainRpc, &str, &str) -> ChainRpc = ChainRpc::with_login;
    let _: fn(&ChainRpc) -> Result<Height, Unreachable> = ChainRpc::refresh;
}

fn limits(it: &Limits) {
    implements!(Limits: Send + Sync + Copy + Debug + Eq + Default);
    let _: &Duration = &it.deadline;
    let _: &u64 = &it.max_reply_bytes;
    let _: &Duration = &it.pause_after_timeout;
}

fn name_service() {
    implements!(NameService: Send + Sync + Debug + Resolver);
    let _: fn(&str, Limits) -> Result<NameService> = NameService::new;
}
