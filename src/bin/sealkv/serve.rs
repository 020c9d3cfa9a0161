//! `serve`.

use std::{
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use sealkv::{
    node::{Node, NodeOptions, Role},
    record::{Filter, PublicKey},
    remote::ChainRpc,
};
use serde_json::json;

use crate::{
    context::{Access, Context},
    failure::Result,
    running::ContactFile,
    stop::Stop,
    units::{ListenAddress, RoleName},
};

/// How often the chain node is asked for its height.
const HEIGHT_PERIOD: Duration = Duration::from_secs(5);
/// How often a failure to read the height is logged, at most.
const WARNING_PERIOD: Duration = Duration::from_secs(60);

const AFTER_HELP: &str = "\
Examples:
  sealkv serve
  sealkv --data b serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --peer 127.0.0.1:7420
  sealkv serve --peer example.org:7420 --trust NODE_ID --subscribe mailbox:ACCOUNT_ID

Ctrl-C or SIGTERM stops it cleanly.";

/// Run a node that replicates the store and serves it over HTTP
#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP)]
pub struct Serve {
    /// Where to listen for peers; port 0 picks a free one [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR")]
    listen: Option<ListenAddress>,
    /// Where to serve REST; port 0 picks a free one [default: 127.0.0.1:7421]
    #[arg(long, value_name = "ADDR")]
    http: Option<ListenAddress>,
    /// bootstrap, core, miner or ordinary [default: ordinary with --subscribe, else miner with
    /// --trust, else bootstrap]
    #[arg(long)]
    role: Option<RoleName>,
    /// A peer to stay connected to, as HOST:PORT; repeatable
    #[arg(long = "peer", value_name = "ADDR")]
    peers: Vec<String>,
    /// A node from which a Mirror may be taken, by the node_id that its `id` shows; repeatable
    #[arg(long = "trust", value_name = "NODE_ID")]
    trusted: Vec<PublicKey>,
    /// Records to copy, kept across restarts: key:KEY, prefix:PREFIX, mailbox:ID or service:ID;
    /// repeatable
    #[arg(long = "subscribe", value_name = "TYPE:TARGET")]
    subscriptions: Vec<Filter>,
    /// Listen beyond loopback although fees are free and any signer may write
    #[arg(long)]
    allow_open_writes: bool,
}

impl Serve {
    pub fn run(self, context: &Context) -> Result {
        let options = self.options(context);
        let role = options.replication.role;
        context.with_store(Access::Write, |store| {
            let node = Node::start(store.clone(), context.directory.node_key()?, options)?;
            let node_id = node.node_id();
            let p2p = node.p2p_address();
            let http = node.http_address();
            let url = node.http_url().unwrap_or_default();
            let _contact_file = ContactFile::create(context.directory.path(), &url, node_id)?;
            context.output.print(
                &json!({ "p2p": p2p, "http": http, "url": url, "node_id": node_id, "role": role }),
                format_args!("{role} node {node_id}\nlistening for peers on {p2p}\nserving {url}"),
            )?;
            if let Some(chain) = &context.chain {
                follow_height(chain.clone(), context.stop.clone())?;
            }
            Ok(context.stop.wait()?)
        })
    }

    /// The configuration's settings, overridden by the flags. A repeatable flag replaces the
    /// configuration's whole list.
    fn options(self, context: &Context) -> NodeOptions {
        fn replace<T>(list: &mut Vec<T>, given: Vec<T>) {
            if !given.is_empty() {
                *list = given;
            }
        }
        let table = &context.config.node;
        let mut options = table.options();
        if let Some(ListenAddress(address)) = self.listen {
            options.listen = address;
        }
        let mut http = table.http();
        if let Some(ListenAddress(address)) = self.http {
            http.listen = address;
        }
        options.http = Some(http);
        options.allow_open_writes |= self.allow_open_writes;
        replace(&mut options.peers, self.peers);
        replace(&mut options.subscriptions, self.subscriptions);
        replace(&mut options.replication.trusted, self.trusted);
        options.replication.role = match self.role.or(table.role) {
            Some(RoleName(role)) => role,
            None if !options.subscriptions.is_empty() => Role::Ordinary,
            None if !options.replication.trusted.is_empty() => Role::Miner,
            None => Role::Bootstrap,
        };
        options
    }
}

/// Starts a thread that keeps the chain's height current. It is never joined, so a chain node that
/// does not answer cannot delay the exit.
fn follow_height(chain: Arc<ChainRpc>, stop: Stop) -> io::Result<()> {
    let follow = move || {
        let mut quiet_until = Instant::now();
        while !stop.is_requested() {
            if let Err(cause) = chain.refresh()
                && quiet_until <= Instant::now()
            {
                log::warn!("the chain's height cannot be read: {cause}");
                quiet_until = Instant::now() + WARNING_PERIOD;
            }
            thread::sleep(HEIGHT_PERIOD);
        }
    };
    thread::Builder::new().name("sealkv-height".into()).spawn(follow)?;
    Ok(())
}
