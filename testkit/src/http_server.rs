//! An HTTP server that gives scripted answers in order and keeps the requests.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::Value;

/// What the server does with one request.
#[derive(Clone)]
pub enum Answer {
    /// Sends these bytes and hangs up.
    Bytes(Vec<u8>),
    /// Sends these bytes, then nothing until the client hangs up.
    Stall(&'static str),
    /// Sends a body of no stated length, one byte at a time, for up to ten seconds.
    Drip,
}

impl Answer {
    /// A complete response with this status and body.
    pub fn status(status: u16, body: impl ToString) -> Self {
        let body = body.to_string();
        let headers = format!("connection: close\r\ncontent-length: {}", body.len());
        Self::Bytes(format!("HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{body}").into())
    }

    /// A complete response with status 200.
    pub fn ok(body: impl ToString) -> Self {
        Self::status(200, body)
    }

    fn send(&self, mut stream: &TcpStream) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => stream.write_all(bytes),
            Self::Stall(start) => {
                stream.write_all(start.as_bytes())?;
                stream.read(&mut [0]).map(drop)
            }
            Self::Drip => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                (0..1000).try_for_each(|_| {
                    thread::sleep(Duration::from_millis(10));
                    stream.write_all(b" ")
                })
            }
        }
    }
}

/// A request as the server read it.
#[derive(Debug, Default)]
pub struct Request {
    /// The method and the target.
    pub line: String,
    pub authorization: Option<String>,
    pub body: Value,
}

impl Request {
    fn read(stream: &TcpStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        let mut reader = BufReader::new(stream);
        let (mut request, mut body) = (Self::default(), Vec::new());
        for line in reader.by_ref().lines() {
            let line = line?;
            match line.split_once(": ") {
                Some(("authorization", value)) => request.authorization = Some(value.into()),
                Some(("content-length", value)) => body.resize(value.parse().unwrap(), 0),
                Some(_) => {}
                None if line.is_empty() => break,
                None => request.line = line.trim_end_matches(" HTTP/1.1").into(),
            }
        }
        reader.read_exact(&mut body)?;
        Ok(Self { body: serde_json::from_slice(&body).unwrap_or_default(), ..request })
    }
}

/// Listens on a free loopback port until it is dropped.
pub struct Server {
    address: SocketAddr,
    requests: mpsc::Receiver<Request>,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Requests past the end of the script are kept too, and get no answer.
    pub fn start(script: impl IntoIterator<Item = Answer>) -> Self {
        let mut script = Vec::from_iter(script).into_iter();
        Self::answering(move |_| script.next())
    }

    /// Gives each request the answer that `choose` has for it, if any.
    pub fn answering(mut choose: impl FnMut(&Request) -> Option<Answer> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, requests) = mpsc::channel();
        let is_stopping = Arc::new(AtomicBool::new(false));
        let stop = is_stopping.clone();
        let thread = thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stop.load(SeqCst)) {
                let Ok(request) = Request::read(&stream) else { continue };
                let answer = choose(&request);
                sender.send(request).unwrap();
                // A client may hang up in the middle of an answer.
                let _ = answer.map(|answer| answer.send(&stream));
            }
        });
        Self { address, requests, is_stopping, thread: Some(thread) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.try_iter().collect()
    }

    /// The method and target of each request since the last call.
    pub fn request_lines(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.line).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopping.store(true, SeqCst);
        if TcpStream::connect(self.address).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
