//! `serve`.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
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
use tempfile::NamedTempFile;

use crate::{
    context::{Access, Context},
    failure::Result,
    stop::Stop,
    units::{ListenAddress, RoleName},
};

const HEIGHT_PERIOD: Duration = Duration::from_secs(5);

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
            let (p2p, node_id) = (node.p2p_address(), node.node_id());
            let (http, url) = (node.http_address(), node.http_url().unwrap_or_default());
            let contact = json!({ "url": url, "node_id": node_id });
            let _notice = Notice::post(context.directory.path(), &contact)?;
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

    /// The configuration's settings, with a flag replacing its value and a list replacing its list.
    fn options(self, context: &Context) -> NodeOptions {
        fn replace<T>(list: &mut Vec<T>, given: Vec<T>) {
            if !given.is_empty() {
                *list = given;
            }
        }
        let (mut options, configured_role) = context.config.node();
        options.listen = self.listen.map_or(options.listen, |address| address.0);
        let http = options.http.insert(context.config.http());
        http.listen = self.http.map_or(http.listen, |address| address.0);
        options.allow_open_writes |= self.allow_open_writes;
        replace(&mut options.peers, self.peers);
        replace(&mut options.subscriptions, self.subscriptions);
        replace(&mut options.replication.trusted, self.trusted);
        options.replication.role = match self.role.or(configured_role) {
            Some(RoleName(role)) => role,
            None if !options.subscriptions.is_empty() => Role::Ordinary,
            None if !options.replication.trusted.is_empty() => Role::Miner,
            None => Role::Bootstrap,
        };
        options
    }
}

/// The file `node.json`, by which other commands find the node while it runs.
struct Notice(PathBuf);

impl Notice {
    fn post(directory: &Path, contact: &serde_json::Value) -> sealkv::Result<Self> {
        let (path, mut file) = (directory.join("node.json"), NamedTempFile::new_in(directory)?);
        writeln!(file, "{contact}")?;
        file.persist(&path).map_err(io::Error::from)?;
        Ok(Self(path))
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            log::warn!("{:?} cannot be removed: {error}", self.0);
        }
    }
}

/// Nobody waits for this thread, so a silent chain node cannot delay the exit.
fn follow_height(chain: Arc<ChainRpc>, stop: Stop) -> io::Result<()> {
    let follow = move || {
        let mut quiet_until = Instant::now();
        while !stop.is_requested() {
            if let Err(cause) = chain.refresh()
                && quiet_until <= Instant::now()
            {
                log::warn!("the chain's height cannot be read: {cause}");
                quiet_until = Instant::now() + 12 * HEIGHT_PERIOD;
            }
            thread::sleep(HEIGHT_PERIOD);
        }
    };
    thread::Builder::new().name("sealkv-height".into()).spawn(follow).map(drop)
}
