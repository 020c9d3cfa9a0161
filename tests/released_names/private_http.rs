//! `sealkv::private::http`

use std::{fmt::Debug, sync::Arc};

use sealkv::{
    host::Clock,
    private::{
        AccountId, Caller, CoreId, DeviceId, Fact, Problem, Result, Time,
        http::{Grant, Order, PREFIX, Request, Response, Service, account_data_path},
    },
};
use sealkv_backend::Backend;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::is;

fn constants_and_functions() {
    let _: &str = PREFIX;
    let _: fn(&str) -> String = account_data_path;
}

fn grant(it: &Grant) {
    implements!(Grant: Send + Sync + Clone + Debug + Serialize + DeserializeOwned);
    let _: &String = &it.grant;
    let _: &Time = &it.expires_at;
}

fn order(it: Order) {
    implements!(Order: Send + Sync + Clone + Debug + Serialize + DeserializeOwned);
    match it {
        Order::Init { station_id } => is::<CoreId>(station_id),
        Order::Record { fact } => is::<Box<Fact>>(fact),
        Order::Facts { after } => is::<Option<String>>(after),
        Order::RevokeDevice { account_id, device_id } => {
            is::<(AccountId, DeviceId)>((account_id, device_id))
        }
        Order::SetAgentActive { agent_id, active } => is::<(CoreId, bool)>((agent_id, active)),
        Order::Grant { caller, seconds } => is::<(Caller, u64)>((caller, seconds)),
        Order::Identify | Order::Upkeep => {}
        _ => {}
    }
}

fn request<'a>(Request { method, url, headers, body }: Request<'a>) {
    implements!(Request<'static>: Send + Sync + Copy + Debug);
    let _: &'a str = method;
    let _: &'a str = url;
    let _: &'a [(&'a str, &'a str)] = headers;
    let _: &'a [u8] = body;
}

fn response(it: &Response) {
    implements!(Response: Send + Sync + Clone + Debug + Eq + From<Problem>);
    let _: &u16 = &it.status;
    let _: &&'static str = &it.content_type;
    let _: &Vec<(&'static str, &'static str)> = &it.headers;
    let _: &Vec<u8> = &it.body;
}

fn service() {
    implements!(Service: Send + Sync + Debug);
    let _: fn(Arc<dyn Backend>, Arc<dyn Clock>) -> Service = Service::new;
    let _: fn(&Service, &Request<'_>) -> Response = Service::respond;
    let _: fn(&Service, Order) -> Result<Value> = Service::administer;
}
