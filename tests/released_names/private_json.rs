//! `sealkv::private::json`

use sealkv::private::{
    Result,
    json::{MAX_DEPTH, canonical, parse},
};
use serde_json::Value;

fn constants_and_functions() {
    let _: usize = MAX_DEPTH;
    let _: fn(&Value) -> Vec<u8> = canonical;
    let _: fn(&[u8]) -> Result<Value> = parse;
}
