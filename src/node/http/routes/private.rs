//! Private events. They follow another protocol, which `docs/private-events.md` describes.
//!
//! Every request waits for the disk and strangers can send them, so they have threads of their own.

use std::{
    io,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use ureq_proto::http::{HeaderName, HeaderValue, Method, StatusCode};

use super::{
    Access::{Admin, Public},
    Handled, Request, Response, Route,
};
use crate::{
    Store,
    host::SystemClock,
    private::{
        Code, Event, Problem,
        http::{self, Order, Service},
    },
};

/// Also the most requests that share a commit.
const THREADS: usize = 8;
const QUEUE_LENGTH: usize = 256;
const UPKEEP_PERIOD: Duration = Duration::from_secs(60);

/// The Station chooses among the methods and paths, once it knows the caller.
static OPERATIONS: Route =
    Route::new("*", http::PREFIX, Public, operate).body(Event::MAX_REQUEST_BYTES as u64);
static ORDERS: Route = Route::new("POST", "/admin/private", Admin, administer).body(8 << 10);

pub(super) fn find(method: &Method, path: &str) -> Option<&'static Route> {
    let orders = (method == ORDERS.method && path == ORDERS.path).then_some(&ORDERS);
    orders.or(path.starts_with(OPERATIONS.path).then_some(&OPERATIONS))
}

type Job = Box<dyn FnOnce(&Service) + Send>;

pub(in crate::node::http) struct Clerks {
    /// `None` once the node stops.
    queue: Mutex<Option<Sender<Job>>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Clerks {
    pub fn start(store: &Store) -> io::Result<Self> {
        let service = Arc::new(Service::new(store.backend(), Arc::new(SystemClock)));
        let (queue, jobs) = bounded(QUEUE_LENGTH);
        let start = |number| {
            let (service, jobs) = (service.clone(), jobs.clone());
            let work = move || match number {
                0 => serve_and_keep_up(&service, &jobs),
                _ => jobs.iter().for_each(|job: Job| job(&service)),
            };
            thread::Builder::new().name("sealkv-private".into()).spawn(work)
        };
        let threads = (0..THREADS).map(start).collect::<io::Result<_>>()?;
        Ok(Self { queue: Mutex::new(Some(queue)), threads: Mutex::new(threads) })
    }

    pub fn finish(&self) {
        *self.queue.lock() = None;
        // A panic has been reported by its own thread.
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn serve_and_keep_up(service: &Service, jobs: &Receiver<Job>) {
    let mut due = Instant::now();
    loop {
        if due <= Instant::now() {
            if let Err(problem) = service.administer(Order::Upkeep)
                && problem.code() != Code::NotFound
            {
                log::warn!("the upkeep of private state failed: {problem}");
            }
            due = Instant::now() + UPKEEP_PERIOD;
        }
        match jobs.recv_deadline(due) {
            Ok(job) => job(service),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn on_clerk(request: Request, work: fn(&Service, &Request) -> Response) -> Handled {
    let (api, lease) = (request.api.clone(), request.api.replica().queue.take(request.body.len()));
    let mut is_queued = false;
    let later = request.defer(|request, replier| {
        let job = Box::new(move |service: &Service| {
            replier.reply(Ok(work(service, &request)));
            drop(lease);
        });
        is_queued =
            api.clerks.queue.lock().as_ref().is_some_and(|queue| queue.try_send(job).is_ok());
        Ok(None)
    });
    if is_queued {
        return later;
    }
    refuse(Code::TemporarilyUnavailable.because("too many requests are waiting")).into()
}

fn operate(request: Request) -> Handled {
    on_clerk(request, |service, request| {
        let (head, store) = (&request.head, request.store());
        let is_full =
            || store.backend().size_bytes().is_ok_and(|it| it > store.policy().max_disk_bytes);
        if [Method::PUT, Method::POST].contains(head.method()) && is_full() {
            return refuse(
                Code::TemporarilyUnavailable.because("the database is at its size limit"),
            );
        }
        // The URL as the client signed it, which a proxy may have received over TLS.
        let is_tls = request.header("x-forwarded-proto") == Some("https");
        let url = &format!(
            "{}://{}{}",
            if is_tls { "https" } else { "http" },
            request.header("host").unwrap_or_default(),
            head.uri().path_and_query().map_or("", |target| target.as_str()),
        );
        let headers = head.headers().iter();
        let headers =
            headers.map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()));
        let (method, headers, body) =
            (head.method().as_str(), &Vec::from_iter(headers), &request.body);
        convert(service.respond(&http::Request { method, url, headers, body }))
    })
}

fn administer(request: Request) -> Handled {
    on_clerk(request, |service, request| {
        let order = serde_json::from_slice(request.text());
        let order = order.map_err(|cause| Code::ParamInvalid.because(cause));
        order
            .and_then(|order| service.administer(order))
            .map_or_else(refuse, |it| Response::json(&it))
    })
}

fn refuse(problem: Problem) -> Response {
    convert(problem.into())
}

fn convert(from: http::Response) -> Response {
    let mut response = Response::whole(from.content_type, from.body);
    response.status = StatusCode::from_u16(from.status).expect("the protocol's statuses are valid");
    response.headers.extend(from.headers.into_iter().map(|(name, value)| {
        (HeaderName::try_from(name).expect("a plain name"), HeaderValue::from_static(value))
    }));
    response
}
