//! The global options, merged with the configuration, and the store and keys that they lead to.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use clap::Args;
use sealkv::{
    DirectoryProblem, Error, Health, Key, Options, Prefix, Signer, Store,
    client::Client,
    ledger::Ledger,
    record::AccountId,
    remote::ChainRpc,
    store::{BackendKind, DataDir},
};

use crate::{
    config::{self, Config},
    failure::{Failure, Result},
    input::Input,
    output::Output,
    paths::{expand_home, is_standard_input},
    records::Records,
    running,
    stop::Stop,
    units::{BackendName, FeeMode, Memory, NetworkName, Size, Threads},
};

const DEFAULT_DATA: &str = "sealkv-data";

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalOptions {
    /// The data directory [default: ./sealkv-data]
    #[arg(long, global = true, value_name = "DIR", env = "SEALKV_DATA")]
    data: Option<PathBuf>,
    /// redb, sled, memory or rocksdb [default: the directory's, or redb]
    #[arg(long, global = true, value_name = "NAME")]
    backend: Option<BackendName>,
    /// local, testnet or mainnet [default: the directory's, or local]
    #[arg(long, global = true, value_name = "NAME")]
    network: Option<NetworkName>,
    /// free, autopay or closed [default: in that order for the three networks]
    #[arg(long, global = true, value_name = "POLICY")]
    fees: Option<FeeMode>,
    /// Threads that check signatures [default: all cores]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<Threads>,
    /// The memory budget [default: 64MiB]
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<Memory>,
    /// The database size past which growth is refused [default: 32GiB]
    #[arg(long, global = true, value_name = "SIZE")]
    max_disk: Option<Size>,
    /// Change nothing in the data directory [default: if it cannot be written]
    #[arg(long, global = true)]
    read_only: bool,
    /// The TOML configuration [default: sealkv.toml in the data directory, if there]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Your secret key, or - for standard input [default: writer.key in the data directory, made on
    /// first use]
    #[arg(long = "key", global = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Ask the node at this URL instead of opening the data directory
    #[arg(long = "node", global = true, value_name = "URL")]
    node_url: Option<String>,
    /// Print only JSON on standard output
    #[arg(long, global = true)]
    json: bool,
}

/// What every command starts from. Making it changes nothing on disk.
pub struct Context {
    pub config: Config,
    pub directory: DataDir,
    /// What the store is opened with.
    pub options: Options,
    /// The chain node, whose height moves only when it is refreshed.
    pub chain: Option<Arc<ChainRpc>>,
    pub output: Output,
    pub stop: Stop,
    pub node_url: Option<String>,
    /// The file that `--key` or the configuration names.
    key_file: Option<PathBuf>,
    /// The caller's key, once it has been found. A listing needs it for each sealed value, and its
    /// file may be a pipe, which can be read only once.
    found_key: OnceLock<Signer>,
    /// The file that `--config` names.
    config_file: Option<PathBuf>,
    fees_flag: Option<FeeMode>,
    /// Keeps the ledger open, because a node shows its metrics only while it is.
    ledger: OnceLock<Ledger>,
}

/// What a command means to do with the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only read. A directory that does not exist reads as empty, and is not created.
    Read,
    /// Only read, and refuse a directory without a database. An empty export of a mistyped path
    /// could otherwise replace a good one.
    ReadExisting,
    /// Change what is there. A directory that does not exist has nothing to change, and is not
    /// created.
    Change,
    /// Write, and create the directory if it does not exist.
    Write,
}

impl Access {
    fn writes(self) -> bool {
        matches!(self, Self::Change | Self::Write)
    }
}

impl Context {
    pub fn new(flags: GlobalOptions) -> Result<Self> {
        let expand = |path: Option<PathBuf>| path.as_deref().map(expand_home);
        let config_file = expand(flags.config);
        let (config, data) = find_config(config_file.as_deref(), expand(flags.data))?;
        let configured_key = config.key.as_deref().map(|path| {
            if is_standard_input(path) { path.into() } else { config.file.locate(path) }
        });
        let mut options = Options::default();
        options.backend = flags.backend.or(config.backend).map(|name| name.0);
        options.network = flags.network.or(config.network).map(|name| name.0);
        options.read_only = flags.read_only;
        let directory = DataDir::inspect(data, options.backend, options.network)?;

        if let Some(Threads(threads)) = flags.threads.or(config.threads) {
            options.threads = threads;
        }
        if let Some(Memory(bytes)) = flags.memory.or(config.memory) {
            options.memory_bytes = bytes;
        }
        options.policy = config.policy.to_policy();
        options.policy.fees = Some(config.fee_policy(flags.fees, directory.network())?);
        if let Some(Size(bytes)) = flags.max_disk.or(config.max_disk) {
            options.policy.max_disk_bytes = bytes;
        }
        options.host.resolver = config.resolver.to_resolver(&config.file)?;
        let chain = config.chain.to_client(&config.file)?;
        if let Some(chain) = &chain {
            if !config.ledger.height_source {
                options.host.chain = Some(chain.clone());
            }
            options.host.contracts = Some(chain.clone());
        }
        Ok(Self {
            output: Output { is_json: flags.json || config.json },
            stop: Stop::on_signals()?,
            node_url: flags.node_url,
            key_file: expand(flags.key_file).or(configured_key),
            found_key: OnceLock::new(),
            config_file,
            fees_flag: flags.fees,
            ledger: OnceLock::new(),
            config,
            directory,
            options,
            chain,
        })
    }

    /// The configuration as it is now. It fails if a command could not start with that.
    pub fn read_config_again(&self) -> Result<Config> {
        let data = Some(self.directory.path().into());
        let (config, _) = find_config(self.config_file.as_deref(), data)?;
        config.fee_policy(self.fees_flag, self.directory.network())?;
        config.resolver.to_resolver(&config.file)?;
        config.chain.to_client(&config.file)?;
        Ok(config)
    }

    /// Runs `work` on the store, and closes the store even if `work` fails.
    pub fn with_store<T>(
        &self,
        access: Access,
        work: impl FnOnce(&Store) -> Result<T>,
    ) -> Result<T> {
        let store = self.open_store(access)?;
        let result = work(&store);
        store.close()?;
        result
    }

    /// Like [`with_store`](Self::with_store), but asks a node if `--node` names one or one
    /// is running on the directory.
    pub fn with_records<T>(
        &self,
        access: Access,
        work: impl FnOnce(&Records) -> Result<T>,
    ) -> Result<T> {
        if self.node_url.is_some() {
            let node =
                self.node()?.expect("`find_node` gives a client for any URL that it is given");
            return work(&Records::Remote(node));
        }
        match self.open_store(access) {
            Ok(store) => {
                let result = work(&Records::Local(store.clone()));
                store.close()?;
                result
            }
            Err(failure) if failure.is_in_use() && !(self.options.read_only && access.writes()) => {
                let node = self.node()?.ok_or(failure)?;
                work(&Records::Remote(node))
            }
            Err(failure) => Err(failure),
        }
    }

    /// The ledger in the database of `store`. It may be open already, as the source of the height.
    pub fn ledger(&self, store: &Store) -> Result<&Ledger> {
        if let Some(ledger) = self.ledger.get() {
            return Ok(ledger);
        }
        let ledger = Ledger::open(store.backend())?;
        Ok(self.ledger.get_or_init(|| ledger))
    }

    /// The node of `--node`, or else the one that is running on the data directory, if any.
    pub fn node(&self) -> Result<Option<Client>> {
        running::find_node(&self.directory, self.node_url.as_deref())
    }

    /// Leaves the data directory usable by its owner, if root has run this command in it.
    pub fn give_files_to_owner(&self) {
        #[cfg(unix)]
        if !self.options.read_only {
            crate::ownership::give_to_owner_of(self.directory.path());
        }
    }

    /// The caller's key. Only the directory's own is made on first use.
    pub fn signer(&self) -> Result<Signer> {
        if self.key_file.is_none() && !self.options.read_only {
            return Ok(self.directory.writer_key()?);
        }
        let none = || Failure::Usage("there is no writer.key, and --read-only makes none".into());
        self.existing_signer()?.ok_or_else(none)
    }

    /// The caller's key, unless that is yet to be made.
    pub fn existing_signer(&self) -> Result<Option<Signer>> {
        if let Some(key) = self.found_key.get() {
            return Ok(Some(key.clone()));
        }
        let key = match &self.key_file {
            Some(path) => Some(self.read_key_file(path)?),
            None => self.directory.existing_writer_key()?,
        };
        // A missing key is not remembered, because another command may make it during a `watch`.
        Ok(key.map(|key| self.found_key.get_or_init(|| key).clone()))
    }

    fn read_key_file(&self, path: &Path) -> Result<Signer> {
        if path.to_string_lossy().parse::<Signer>().is_ok() && !path.exists() {
            return Err(Failure::Usage(
                "--key takes a file or -, and not the secret itself".into(),
            ));
        }
        let file = Input::open(path, &self.stop).map_err(|failure| {
            Failure::Usage(format!("{failure}; `sealkv key new FILE` makes a key"))
        })?;
        DataDir::read_key(file)
            .map_err(|cause| Failure::Usage(format!("the key {path:?} cannot be used: {cause}")))
    }

    /// The caller's account.
    pub fn account(&self) -> Result<AccountId> {
        let signer = match self.existing_signer()? {
            Some(signer) => signer,
            // Making the caller's key would create the directory, which a read must not do. A missing
            // directory holds nothing for any account, so a throwaway key gives the same answers.
            None if !self.directory.exists() && self.node_url.is_none() => Signer::generate()?,
            None => self.signer()?,
        };
        Ok(signer.account_id())
    }

    /// The files that this command depends on, and that no output may replace.
    pub fn own_files(&self) -> impl Iterator<Item = PathBuf> {
        let in_directory = DataDir::own_names().map(|name| self.directory.path().join(name));
        in_directory.chain(self.key_file.clone()).chain([self.config.file.path().into()])
    }

    /// `path` if it has a leading slash, else its place under the caller's own account.
    pub fn absolute(&self, path: &str) -> Result<String> {
        if path.starts_with('/') {
            return Ok(path.into());
        }
        Ok(format!("/personal/{}/{path}", self.account()?))
    }

    pub fn key(&self, path: &str) -> Result<Key> {
        Ok(Key::new(self.absolute(path)?)?)
    }

    pub fn prefix(&self, path: &str) -> Result<Prefix> {
        if path.starts_with('/') && !path.trim_matches('/').contains('/') {
            let hint = "`sealkv export` prints all records, and `sealkv usage` counts them";
            return Err(Failure::Usage(format!(
                "a prefix needs a namespace and a segment, as in /svc/relay; {hint}"
            )));
        }
        Ok(Prefix::new(&self.absolute(path)?)?)
    }

    /// The failure that names the data directory and its `problem`.
    pub fn directory_failure(&self, problem: DirectoryProblem) -> Failure {
        Error::Directory { path: self.directory.path().into(), problem }.into()
    }

    fn open_store(&self, access: Access) -> Result<Store> {
        if let Some(chain) = &self.chain
            && let Err(cause) = chain.refresh()
        {
            log::warn!("the chain's height is not known: {cause}");
        }
        let mut options = self.options.clone();
        let path = self.directory.path();
        // A node on the memory backend has no database, and is found only by trying to open it.
        let may_have_records = self.directory.has_database()
            || (self.directory.exists() && self.directory.backend() == BackendKind::Memory);
        if access == Access::ReadExisting && !may_have_records {
            return Err(self.directory_failure(DirectoryProblem::Empty));
        }
        if access != Access::Write && !self.directory.exists() {
            log::warn!("there is no store in {path:?}, so it reads as empty");
            options.read_only = false;
            return Ok(options.open_backend(Arc::new(sealkv_memory::Memory::new()))?);
        }
        let store = if self.config.ledger.height_source {
            let (store, ledger) =
                options.open_with_ledger(self.directory.path(), Default::default())?;
            self.ledger.get_or_init(|| ledger);
            store
        } else {
            options.open(self.directory.path())?
        };
        if access.writes() && matches!(store.health(), Health::ReadOnly) {
            let problem = DirectoryProblem::Unusable("it is read-only".into());
            return Err(self.directory_failure(problem));
        }
        if access == Access::Write && self.directory.backend() == BackendKind::Memory {
            log::warn!("the memory backend keeps nothing after this process ends");
        }
        Ok(store)
    }
}

/// Finds the configuration and the data directory. A file given by `--config` can name the
/// directory; without one, the directory can hold the file.
fn find_config(file: Option<&Path>, data: Option<PathBuf>) -> Result<(Config, PathBuf)> {
    if let Some(file) = file {
        let config = Config::load(file)?;
        let configured = config.data.as_ref().map(|path| config.file.locate(path.get_ref()));
        return Ok((config, data.or(configured).unwrap_or_else(|| DEFAULT_DATA.into())));
    }
    let data = data.unwrap_or_else(|| DEFAULT_DATA.into());
    let file = data.join(config::FILE_NAME);
    if file.is_symlink() {
        // This refuses a link that leads nowhere, which must not pass for no configuration.
        DataDir::inspect(&data, None, None)?;
    }
    let config = if file.exists() { Config::load(&file)? } else { Config::default() };
    if let Some(path) = &config.data {
        return Err(config.file.mistake(path.span(), "only a file given by --config can set data"));
    }
    Ok((config, data))
}
