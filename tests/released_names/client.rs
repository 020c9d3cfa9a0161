//! `sealkv::client`

use std::{
    error::Error as StdError, fmt::Debug, io, result::Result as StdResult, sync::Arc,
    time::Duration,
};

use sealkv::{
    client::{Client, ClientOptions, Error, Feed, Result},
    host::{Chain, Clock},
    merkle::{Proof, SignedRoot},
    record::{BlobLimits, Cause, Draft, Hash, Key, Moment, Prefix, Record, Refusal, Signer},
    store::{
        Batch, BatchOutcome, Checkpoint, Cursor, Imported, KeyState, Outcome, PathMeta, Rejected,
        Update, Usage, Written,
    },
};
use serde::{Serialize, de::DeserializeOwned};

use crate::is;

fn client() {
    implements!(Client: Send + Sync + Clone + Debug);
    let _: fn(&Client, Option<&Prefix>, Option<Cursor>) -> Result<Feed> = Client::watch;
    let _: fn(&Client, &Key) -> Result<Option<Record>> = Client::get;
    let _: fn(&Client, Hash) -> Result<Option<Record>> = Client::get_by_hash;
    let _: fn(&Client, &Key) -> Result<Option<Record>> = Client::get_retained;
    let _: fn(&Client, &Key) -> Result<KeyState> = Client::key_state;
    let _: fn(&Client, &Key) -> Result<Option<Vec<u8>>> = Client::get_blob;
    let _: fn(&Client, Option<&Prefix>) -> Result<Usage> = Client::usage;
    let _: fn(&Client, &Prefix) -> Result<PathMeta> = Client::path_meta;
    let _: fn(&Client) -> Result<Checkpoint> = Client::checkpoint;
    let _: fn(&Client) -> Result<SignedRoot> = Client::signed_root;
    let _: fn(&Client, &Key) -> Result<(Proof, Option<SignedRoot>)> = Client::prove;
    let _: fn(&Client, &Record) -> Result<Outcome> = Client::put;
    let _: fn(&Client, &[Record]) -> Result<Vec<Result<Outcome>>> = Client::put_many;
    let _: fn(&Client, &Batch) -> Result<BatchOutcome> = Client::put_batch;
    let _: fn(&Client, &Signer, &Draft) -> Result<Written> = Client::write;
    let _: fn(&Client, &Signer, &Draft, &BlobLimits) -> Result<Written> = Client::write_blob;
    let _: fn(&Client) -> Result<u64> = Client::prune;
    let _: fn(&Client, &[String]) -> Result<u64> = Client::names_transferred;
    let _: fn(&str) -> Result<Client> = Client::new;
    let _: fn(&str, ClientOptions) -> Result<Client> = Client::with_options;
    let _: fn(&Client) -> &str = Client::url;
    let _: fn(&Client) -> &ClientOptions = Client::options;
    let _: fn(&Client) -> Moment = Client::now;
    fn list<'a>(
        it: &'a Client,
        prefix: &Prefix,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        Client::list(it, prefix, after)
    }
    fn import(
        it: &Client,
        input: impl io::Read,
        on_rejected: impl FnMut(Rejected<Error>),
    ) -> Result<Imported> {
        Client::import(it, input, on_rejected)
    }
    fn export(it: &Client, output: impl io::Write) -> Result<u64> {
        Client::export(it, output)
    }
    fn export_snapshot(it: &Client, output: impl io::Write) -> Result<Checkpoint> {
        Client::export_snapshot(it, output)
    }
    fn import_snapshot(it: &Client, input: impl io::Read) -> Result<u64> {
        Client::import_snapshot(it, input)
    }
    fn get_json<T: DeserializeOwned>(it: &Client, route: &str) -> Result<T> {
        Client::get_json(it, route)
    }
    fn post_json<T: DeserializeOwned>(
        it: &Client,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        Client::post_json(it, route, body)
    }
    fn download(it: &Client, route: &str) -> Result<impl io::Read + Send + use<>> {
        Client::download(it, route)
    }
}

fn client_options(it: &ClientOptions) {
    implements!(ClientOptions: Send + Sync + Clone + Default + Debug);
    let _: &Option<String> = &it.admin_token;
    let _: &Duration = &it.deadline;
    let _: &Duration = &it.transfer_deadline;
    let _: &u64 = &it.max_reply_bytes;
    let _: &Arc<dyn Clock> = &it.clock;
    let _: &Option<Arc<dyn Chain>> = &it.chain;
}

fn error(it: Error) {
    implements!(Error: Send + Sync + StdError + From<Refusal> + From<io::Error>);
    match it {
        Error::Refused(value) => is::<Refusal>(value),
        Error::Declined { cause, message, is_retryable, .. } => {
            is::<(String, String, bool)>((cause, message, is_retryable))
        }
        Error::Unreachable(value) => is::<String>(value),
        Error::Untrusted(value) => is::<String>(value),
        Error::Settings(value) => is::<String>(value),
        Error::Io(value) => is::<io::Error>(value),
        _ => {}
    }
    let _: fn(&Error) -> Option<Cause> = Error::cause;
    let _: fn(&Error) -> bool = Error::is_retryable;
}

fn feed() {
    implements!(Feed: Send + Iterator<Item = StdResult<Update, Error>> + Debug);
    let _: fn(&Feed) -> Cursor = Feed::cursor;
}

fn result<T, E>(it: Result<T, E>) {
    let _: StdResult<T, E> = it;
}
