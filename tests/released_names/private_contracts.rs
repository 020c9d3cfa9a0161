//! `sealkv::private::contracts`

use sealkv::private::{
    Result,
    contracts::{TABLE, lint},
};

fn constants_and_functions() {
    let _: &str = TABLE;
    let _: fn(&str) -> Result<()> = lint;
}
