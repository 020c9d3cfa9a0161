//! Many subscribers on one thread. Each is the real protocol over a store in memory, so it checks
//! all that it is sent.

use std::{
    io::{ErrorKind, Read, Write},
    net::SocketAddr,
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant},
};

use mio::{Events, Interest, Poll, Token, net::TcpStream};
use sealkv::{
    Options, Signer, Store,
    node::Roster,
    record::{Filter, PublicKey},
    sync::{Peer, Protocol, Replica, Replication, Role},
};

/// Only a core that hangs takes this long.
const DEADLINE: Duration = Duration::from_secs(600);

pub struct Subscribers {
    members: Vec<Member>,
    poll: Poll,
}

struct Member {
    store: Store,
    roster: Arc<Roster>,
    connection: Option<(TcpStream, Peer)>,
    wake: Instant,
}

impl Subscribers {
    /// One for each list of filters. They trust `core`.
    pub fn new(core: PublicKey, filters: impl Iterator<Item = Vec<Filter>>) -> Self {
        let member = |filters: Vec<Filter>| {
            let mut options = Options::default();
            (options.threads, options.memory_bytes) = (NonZeroUsize::MIN, 16 << 20);
            let store = options.open_backend(Arc::new(sealkv_memory::Memory::new())).unwrap();
            let mut settings = Replication::default();
            (settings.role, settings.trusted) = (Role::Ordinary, vec![core]);
            let seed = std::array::from_fn(|_| fastrand::u8(..));
            let replica = Replica::new(store.clone(), Signer::generate().unwrap(), settings, seed);
            let roster = Roster::new(replica.unwrap());
            filters
                .into_iter()
                .for_each(|filter| assert!(roster.replica().subscribe(filter).unwrap()));
            Member { store, roster, connection: None, wake: Instant::now() }
        };
        Self { members: filters.map(member).collect(), poll: Poll::new().unwrap() }
    }

    /// Has them all dial at once.
    pub fn connect(&mut self, core: SocketAddr) {
        for (index, member) in self.members.iter_mut().enumerate() {
            let mut stream = TcpStream::connect(core).unwrap();
            stream.set_nodelay(true).unwrap();
            let interest = Interest::READABLE | Interest::WRITABLE;
            self.poll.registry().register(&mut stream, Token(index), interest).unwrap();
            let peer = member.roster.connect(core, true, Instant::now()).unwrap();
            member.connection = Some((stream, peer));
        }
    }

    pub fn disconnect(&mut self) {
        self.members.iter_mut().for_each(|member| member.connection = None);
    }

    /// Runs them until each of those numbered `awaited` has at least `count` records.
    pub fn await_records(&mut self, awaited: impl Iterator<Item = usize>, count: u64) {
        let started = Instant::now();
        for index in awaited {
            let store = self.members[index].store.clone();
            while store.view().unwrap().total_usage().unwrap().active_records < count {
                assert!(started.elapsed() < DEADLINE, "subscriber {index} is never level");
                self.turn();
            }
        }
    }

    pub fn run_for(&mut self, span: Duration) {
        let started = Instant::now();
        while started.elapsed() < span {
            self.turn();
        }
    }

    fn turn(&mut self) {
        let mut events = Events::with_capacity(64);
        self.poll.poll(&mut events, Some(Duration::from_millis(5))).unwrap();
        events.iter().for_each(|event| self.members[event.token().0].drive());
        let now = Instant::now();
        self.members.iter_mut().filter(|member| member.wake <= now).for_each(Member::drive);
    }
}

impl Member {
    /// Does all that can be done now. The core must never close a connection.
    fn drive(&mut self) {
        let Some((stream, peer)) = &mut self.connection else { return };
        let done = |result: std::io::Result<usize>| match result {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            result => Some(result.ok().filter(|count| *count > 0).expect("the core has hung up")),
        };
        let mut buffer = [0; 16 << 10];
        let mut is_busy = true;
        while is_busy {
            let wanted = peer.wants_bytes().min(buffer.len());
            let read = if wanted > 0 { done(stream.read(&mut buffer[..wanted])) } else { None };
            peer.handle_bytes(&buffer[..read.unwrap_or(0)]);
            self.wake = peer.poll(Instant::now());
            assert!(!peer.is_closed(), "a subscriber has given up on the core");
            is_busy = read.is_some()
                || self.wake <= Instant::now()
                || (wanted == 0 && peer.wants_bytes() > 0);
            let mut rest = None;
            while let Some(task) = rest.or_else(|| peer.poll_task()) {
                rest = task.run(&self.store);
                is_busy = true;
            }
            if !peer.output().is_empty()
                && let Some(count) = done(stream.write(peer.output()))
            {
                peer.handle_sent(count);
                is_busy = true;
            }
        }
    }
}
