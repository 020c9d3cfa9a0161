//! `serve`.

use std::{
    io,
    net::Ipv4Addr,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use sealkv::{
    Store,
    host::Contracts,
    node::{Node, NodeOptions},
    record::{Filter, PublicKey},
    remote::ChainRpc,
    store::FeePolicy,
};
use serde_json::json;

use crate::{
    config::Config,
    context::{Access, Context},
    failure::Result,
    running::ContactFile,
    stop::{Hangups, Stop},
    units::{CommaList, ListenAddress, RoleName},
};

/// How often the chain node is asked for its height.
const HEIGHT_PERIOD: Duration = Duration::from_secs(5);
/// How often a failure to read the height is logged, at most.
const WARNING_PERIOD: Duration = Duration::from_secs(60);
/// The most that the limit of open files is raised to. macOS refuses more.
#[cfg(unix)]
const MAX_OPEN_FILES: u64 = 10_240;

const AFTER_HELP: &str = "\
Examples:
  sealkv serve
  sealkv --data b serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --peer 127.0.0.1:7420
  sealkv serve --peer example.org:7420 --trust NODE_ID --subscribe mailbox:ACCOUNT_ID

Ctrl-C or SIGTERM stops it cleanly. SIGHUP reloads the peers, trusted ids and subscriptions.";

/// Run a node that replicates the store and serves it over HTTP
#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP)]
pub struct Serve {
    #[command(flatten)]
    flags: NodeFlags,
}

/// The options of the commands that run a node.
#[derive(Debug, Args)]
pub struct NodeFlags {
    /// Where to listen for peers; port 0 picks a free one [default: 127.0.0.1:7420; for sync, a
    /// free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<ListenAddress>,
    /// Where to serve REST; port 0 picks a free one [default: 127.0.0.1:7421; for sync, a free
    /// port]
    #[arg(long, value_name = "ADDR")]
    http: Option<ListenAddress>,
    /// bootstrap, core, miner or ordinary [default: ordinary with --subscribe, else the
    /// directory's last role, else miner with --trust, else bootstrap]
    #[arg(long)]
    role: Option<RoleName>,
    /// A peer to stay connected to, as HOST:PORT; repeatable, or a list with commas
    #[arg(long = "peer", value_name = "ADDR")]
    peers: Vec<CommaList<String>>,
    /// A node from which a Mirror may be taken, by the node_id that its `id` shows; repeatable
    #[arg(long = "trust", value_name = "NODE_ID")]
    trusted: Vec<CommaList<PublicKey>>,
    /// Records to copy, kept across restarts: key:KEY, prefix:PREFIX, mailbox:ID or service:ID;
    /// repeatable
    #[arg(long = "subscribe", value_name = "TYPE:TARGET")]
    subscriptions: Vec<CommaList<Filter>>,
    /// Listen beyond loopback although fees are free and any signer may write
    #[arg(long)]
    allow_open_writes: bool,
}

impl Serve {
    pub fn run(self, context: &Context) -> Result {
        let hangups = Hangups::listen()?;
        raise_limit_of_open_files();
        context.with_store(Access::Write, |store| {
            let options = self.flags.options(&context.config, store)?;
            let (node, _contact_file) = start(context, store, options)?;
            let (node_id, role) = (node.node_id(), node.role());
            let p2p = node.p2p_address();
            let http = node.http_address();
            let url = node.http_url().unwrap_or_default();
            context.output.print(
                &json!({ "p2p": p2p, "http": http, "url": url, "node_id": node_id, "role": role }),
                format_args!("{role} node {node_id}\nlistening for peers on {p2p}\nserving {url}"),
            )?;
            #[cfg(unix)]
            if let Err(cause) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
                log::warn!("systemd cannot be told that the node is up: {cause}");
            }
            hangups.serve(&context.stop, || self.reload(context, store, &node));
            Ok(())
        })
    }

    /// Gives the node the peers, trusted ids and subscriptions that the file has now. Whatever goes
    /// wrong is logged, and the node runs on.
    fn reload(&self, context: &Context, store: &Store, node: &Node) {
        let reloaded = context.read_config_again().and_then(|config| {
            node.reconfigure(&self.flags.options(&config, store)?.peering())?;
            Ok(config)
        });
        match reloaded {
            Ok(config) => {
                log::info!("the configuration is reloaded");
                for setting in config.changes_that_need_a_restart(&context.config) {
                    log::warn!("{} has changed, which takes a restart", setting.escape_debug());
                }
            }
            Err(cause) => log::error!("the configuration is not reloaded: {cause}"),
        }
    }
}

/// Starts a node on the directory's store. Other commands find it until the [`ContactFile`] is
/// dropped.
pub fn start(
    context: &Context,
    store: &Store,
    options: NodeOptions,
) -> Result<(Node, ContactFile)> {
    let node = Node::start(store.clone(), context.directory.node_key()?, options)?;
    let url = node.http_url().unwrap_or_default();
    let contact_file = ContactFile::create(context.directory.path(), &url, node.node_id())?;
    // Every command does this when it ends, but a node may be killed before then.
    context.give_files_to_owner();
    if let Some(chain) = &context.chain {
        let contract = match store.fee_policy() {
            FeePolicy::Autopay(terms) => Some(terms.contract.trim().to_owned()),
            _ => None,
        };
        follow_chain(chain.clone(), contract.filter(|it| !it.is_empty()), context.stop.clone())?;
    }
    Ok((node, contact_file))
}

impl NodeFlags {
    /// Makes a node that runs only for a moment listen on free ports of loopback, unless a flag
    /// says otherwise.
    pub fn on_free_ports(mut self) -> Self {
        let free = ListenAddress((Ipv4Addr::LOCALHOST, 0).into());
        self.listen.get_or_insert(free);
        self.http.get_or_insert(free);
        self
    }

    /// Whether a flag names a peer, a trusted node, a subscription or a role.
    pub fn names_any(&self) -> bool {
        self.role.is_some()
            || !(self.peers.is_empty() && self.trusted.is_empty() && self.subscriptions.is_empty())
    }

    /// The configuration's settings, overridden by the flags. A repeatable flag replaces the
    /// configuration's whole list.
    pub fn options(&self, config: &Config, store: &Store) -> Result<NodeOptions> {
        fn replace<T: Clone>(list: &mut Vec<T>, given: &[CommaList<T>]) {
            // An empty flag is an unset variable more often than a wish to have no peers.
            let given = CommaList::join(given);
            if !given.is_empty() {
                *list = given;
            }
        }
        let table = &config.node;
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
        replace(&mut options.peers, &self.peers);
        replace(&mut options.subscriptions, &self.subscriptions);
        replace(&mut options.replication.trusted, &self.trusted);
        options.choose_role(store, self.role.or(table.role).map(|RoleName(role)| role))?;
        Ok(options)
    }
}

/// Each connection counts as an open file, and a core node may have more peers than a shell's usual
/// soft limit allows.
fn raise_limit_of_open_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(MAX_OPEN_FILES);
        if limit.current.is_some_and(|current| current < wanted)
            && let Err(cause) =
                setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit })
        {
            log::warn!("the limit of open files cannot be raised: {cause}");
        }
    }
}

/// Starts a thread that keeps the chain's height current. It is never joined, so a chain node that
/// does not answer cannot delay the exit.
///
/// It also reads the `contract` until that works, so that `/readyz` can tell of missing rights
/// before a write is refused.
fn follow_chain(chain: Arc<ChainRpc>, contract: Option<String>, stop: Stop) -> io::Result<()> {
    let follow = move || {
        let mut quiet_until = Instant::now();
        let mut has_read_contract = false;
        while !stop.is_requested() {
            let mut read = chain.refresh().map(drop).map_err(|cause| ("the chain's height", cause));
            if let Some(contract) = contract.as_deref().filter(|_| read.is_ok())
                && (!has_read_contract || chain.lasting_problem().is_some())
            {
                let state = chain.stream_state(contract, &mut |_, _| Ok(()));
                read = state.map(drop).map_err(|cause| ("the contract", cause));
                has_read_contract = read.is_ok();
            }
            if let Err((what, cause)) = read
                && quiet_until <= Instant::now()
            {
                log::warn!("{what} cannot be read: {cause}");
                quiet_until = Instant::now() + WARNING_PERIOD;
            }
            thread::sleep(HEIGHT_PERIOD);
        }
    };
    thread::Builder::new().name("sealkv-height".into()).spawn(follow)?;
    Ok(())
}
