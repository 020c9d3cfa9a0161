//! A TCP relay between one edge and the core, which can partition them.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

/// How soon an open connection notices that its link has changed.
const POLL_PERIOD: Duration = Duration::from_millis(200);

/// What the relay does with the traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Up,
    /// Connections are closed, so both ends know at once.
    Cut,
    /// Bytes wait until the link is up again, so the ends can only time out.
    Silent,
}

/// Its threads last as long as the test program.
pub struct Relay {
    address: SocketAddr,
    route: Arc<Mutex<Route>>,
}

#[derive(Clone, Copy)]
struct Route {
    link: Link,
    /// `None` while the core is down, since another program may then get its port.
    core: Option<SocketAddr>,
}

impl Relay {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let route = Arc::new(Mutex::new(Route { link: Link::Up, core: None }));
        let relay = Self { address: listener.local_addr().unwrap(), route: route.clone() };
        thread::spawn(move || {
            for edge in listener.incoming() {
                connect(edge.unwrap(), &route);
            }
        });
        relay
    }

    /// The address that the edge dials.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn set_link(&self, link: Link) {
        self.route.lock().unwrap().link = link;
    }

    pub fn set_core(&self, core: Option<SocketAddr>) {
        self.route.lock().unwrap().core = core;
    }
}

/// Joins a new connection to the core, or closes it if the core cannot be reached.
fn connect(edge: TcpStream, route: &Arc<Mutex<Route>>) {
    let Route { link: Link::Up | Link::Silent, core: Some(core) } = *route.lock().unwrap() else {
        return;
    };
    let Ok(core) = TcpStream::connect(core) else { return };
    for (from, to) in [(&edge, &core), (&core, &edge)] {
        let (from, to, route) = (from.try_clone().unwrap(), to.try_clone().unwrap(), route.clone());
        thread::spawn(move || {
            forward(&from, &to, &route);
            // This also ends the other direction. It fails only if that has ended already.
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}

/// Copies bytes in one direction, until an end closes or the link is cut.
fn forward(mut from: &TcpStream, mut to: &TcpStream, route: &Mutex<Route>) {
    from.set_read_timeout(Some(POLL_PERIOD)).unwrap();
    to.set_nodelay(true).unwrap();
    let link = || route.lock().unwrap().link;
    let mut buffer = [0; 16 << 10];
    loop {
        let read = from.read(&mut buffer);
        while link() == Link::Silent {
            thread::sleep(POLL_PERIOD);
        }
        let is_open = match read {
            _ if link() == Link::Cut => false,
            Ok(0) => false,
            Ok(count) => to.write_all(&buffer[..count]).is_ok(),
            Err(error) => matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        };
        if !is_open {
            return;
        }
    }
}
