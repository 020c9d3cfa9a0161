//! `sealkv::private::proof`

use sealkv::private::{
    PublicKey,
    proof::{binding, verifies},
};
use serde_json::Value;

fn constants_and_functions() {
    let _: fn(&Value, &Value) -> Vec<u8> = binding;
    let _: fn(&str, &[u8], &PublicKey) -> bool = verifies;
}
