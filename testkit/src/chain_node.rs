//! A chain node's JSON-RPC, whose answers a test can change at any time.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::http_server::{Answer, Server};

pub struct ChainNode {
    pub server: Server,
    answers: Arc<Mutex<HashMap<String, Answer>>>,
}

impl ChainNode {
    /// A chain node at `height`, which knows no other method yet.
    pub fn at(height: u64) -> Self {
        let answers = Arc::new(Mutex::new(HashMap::<String, Answer>::new()));
        let known = answers.clone();
        let server = Server::answering(move |request| {
            let answer = known.lock().unwrap().get(request.body["method"].as_str()?).cloned();
            Some(answer.unwrap_or_else(|| error(-32601, "Method not found")))
        });
        let node = Self { server, answers };
        node.set("getblockcount", json!(height));
        node
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Makes `method` give this result.
    pub fn set(&self, method: &str, result: Value) {
        self.answer(method, Answer::ok(json!({"result": result, "error": null, "id": 1})));
    }

    /// Refuses `method` as it does to a limited user.
    pub fn deny(&self, method: &str) {
        self.answer(method, error(-32602, "limited user not authorized for this method"));
    }

    pub fn answer(&self, method: &str, answer: Answer) {
        self.answers.lock().unwrap().insert(method.into(), answer);
    }

    /// How many calls of `method` there have been, since the requests were last taken.
    pub fn calls(&self, method: &str) -> usize {
        self.server.requests().iter().filter(|request| request.body["method"] == method).count()
    }
}

fn error(code: i32, message: &str) -> Answer {
    Answer::ok(json!({"result": null, "error": {"code": code, "message": message}, "id": 1}))
}
