//! nostr-lmdb doing the job of `sealkv import`: parse JSON Lines, verify, store durably.

use std::{
    env,
    error::Error,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    sync::Arc,
};

use futures_util::{StreamExt, stream};
use nostr::prelude::*;
use nostr_database::NostrDatabase;
use nostr_lmdb::NostrLmdb;

type Outcome<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const USAGE: &str = "usage: generate notes|keyed COUNT SIGNERS VALUE_BYTES, \
                     or import FILE DIRECTORY IN_FLIGHT, or count DIRECTORY";

fn main() -> Outcome {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let runtime = tokio::runtime::Runtime::new()?;
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["generate", kind, count, signers, bytes] => {
            generate(kind == "keyed", count.parse()?, signers.parse()?, bytes.parse()?)
        }
        ["import", file, directory, in_flight] => {
            runtime.block_on(import(file, directory, in_flight.parse()?))
        }
        ["count", directory] => runtime.block_on(count(directory)),
        _ => Err(USAGE.into()),
    }
}

/// Keyed events replace one another by author and name, as records do. Notes only pile up.
fn generate(is_keyed: bool, count: usize, signers: usize, value_bytes: usize) -> Outcome {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut authors = Vec::new();
    for _ in 0..signers {
        let mut secret = [0; 32];
        rng.fill(&mut secret);
        authors.push(Keys::new(SecretKey::from_slice(&secret)?));
    }
    let mut output = BufWriter::new(io::stdout().lock());
    for author in authors.iter().cycle().take(count) {
        let content: String = (0..value_bytes).map(|_| rng.alphanumeric()).collect();
        let draft = if is_keyed {
            let name = Tag::identifier(format!("{:016x}", rng.u64(..)));
            EventBuilder::new(Kind::ApplicationSpecificData, content).tag(name)
        } else {
            EventBuilder::new(Kind::TextNote, content)
        };
        let event =
            draft.custom_created_at(Timestamp::from_secs(1_750_000_000)).finalize(author)?;
        writeln!(output, "{}", event.as_json())?;
    }
    Ok(output.flush()?)
}

/// Checks events on all cores. The database commits whatever is waiting as one transaction.
async fn import(file: &str, directory: &str, in_flight: usize) -> Outcome {
    let database = Arc::new(NostrLmdb::open(directory).await?);
    let save = |line: io::Result<String>| {
        let database = database.clone();
        tokio::spawn(async move {
            let event = Event::from_json(line?)?;
            event.verify()?;
            Outcome::Ok(database.save_event(&event).await?.is_success())
        })
    };
    let lines = BufReader::with_capacity(1 << 16, File::open(file)?).lines();
    let mut saves = stream::iter(lines).map(save).buffered(in_flight);
    while let Some(is_saved) = saves.next().await {
        if !is_saved?? {
            return Err("an event was refused".into());
        }
    }
    Ok(())
}

async fn count(directory: &str) -> Outcome {
    println!("{}", NostrLmdb::open(directory).await?.count(Filter::new()).await?);
    Ok(())
}
