//! Frames, event types and the signatures of Mirror pages.

use sealkv::{
    Network,
    record::{Event, Hash, PublicKey, Signer},
    wire::{Address, InvItem, Message, RawFilter, SyncPage, SyncRequest, Version},
};
use serde_json::Value;

use super::support::{Vector, load};

#[test]
fn messages_read_and_write_exactly() {
    for case in load("dkvs/frames.json")["frames"].cases() {
        let message = message(case["command"].text(), &case["fields"]);
        assert_eq!(message.command().to_string(), case["command"].text());
        assert_framed(&message, case["magic"].to(), &case["frame"]);
    }
}

#[test]
fn odd_frames_get_the_same_verdict() {
    for case in load("dkvs/frames.json")["odd_frames"].cases() {
        let read = Message::from_frame(&case["frame"].bytes(), Network::Testnet.magic());
        let decodes = matches!(read, Ok(Some(_)));
        assert_eq!(decodes, case["decodes"].to::<bool>(), "{}: {read:?}", case["name"]);
    }
}

#[test]
fn event_types_fit_their_records() {
    for case in load("dkvs/frames.json")["notify_events"].cases() {
        let record = case["record"].record();
        let allowed: Vec<_> =
            (0..=u8::MAX).filter(|&number| Event::carrying(number, &record).is_some()).collect();
        assert_eq!(allowed, case["allowed_event_types"].to::<Vec<u8>>(), "{record:?}");
    }
}

#[test]
fn mirror_pages_are_framed_and_signed_exactly() {
    let mirror = load("dkvs/mirror.json");
    let (magic, source) = (mirror["magic"].to(), mirror["validator_id"].to::<PublicKey>());
    let signer: Signer = mirror["source_private_key"].text().parse().unwrap();
    assert_eq!(signer.public_key(), source);

    for case in mirror["pages"].cases() {
        let (request, page) = (mirror_request(&mirror, case), page(&case["response"]));
        assert_eq!(request.session, mirror["session_id"].to::<u64>());
        assert_eq!(request.cursor, case["request_cursor"].bytes());
        assert_eq!(request.filters, mirror["filters"].each(filter));
        assert_eq!(page.root, mirror["root"].to());

        let digest = page.signing_digest(magic, &request);
        assert_eq!(digest, case["auth_hash"].to());
        assert_eq!(digest, Hash::of(case["auth_payload"].bytes()));
        assert_eq!(signer.sign_digest(digest), page.signature);
        assert!(page.is_signed_by(&source, magic, &request));

        assert_framed(&Message::SyncRequest(request), magic, &case["request_frame"]);
        assert_framed(&Message::SyncResponse(page), magic, &case["response_frame"]);
    }
}

#[test]
fn altered_mirror_pages_get_the_same_verdict() {
    let mirror = load("dkvs/mirror.json");
    let (magic, source) = (mirror["magic"].to(), mirror["validator_id"].to());
    let request = mirror_request(&mirror, mirror["pages"].cases().last().unwrap());
    for case in mirror["altered_last_page"].cases() {
        let name = &case["name"];
        let read = Message::from_frame(&case["response_frame"].bytes(), magic);
        let Ok(Some(Message::SyncResponse(page))) = read else { panic!("{name}: {read:?}") };
        let is_signed = page.is_signed_by(&source, magic, &request);
        assert_eq!(is_signed, case["verifies"].to::<bool>(), "{name}");
    }
}

#[track_caller]
fn assert_framed(message: &Message, magic: u32, frame: &Value) {
    let mut written = Vec::new();
    message.write_frame(magic, &mut written);
    assert_eq!(hex::encode(written), frame.text(), "{message:?}");
    assert_eq!(Message::from_frame(&frame.bytes(), magic), Ok(Some(message.clone())));
}

fn mirror_request(mirror: &Value, case: &Value) -> SyncRequest {
    match Message::from_frame(&case["request_frame"].bytes(), mirror["magic"].to()) {
        Ok(Some(Message::SyncRequest(request))) => request,
        other => panic!("expected a sync request, found {other:?}"),
    }
}

fn message(command: &str, fields: &Value) -> Message {
    match command {
        "version" => Message::Version(Box::new(version(fields))),
        "verack" => Message::Verack,
        "sendaddrv2" => Message::SendAddrV2,
        "ping" => Message::Ping(fields["nonce"].to()),
        "pong" => Message::Pong(fields["nonce"].to()),
        "dkvsnotify" => {
            Message::Notify { event: fields["event_type"].to(), data: fields["data"].bytes() }
        }
        "dkvsinv" => Message::Inv(fields["items"].each(|item| InvItem {
            key: item["key"].text().into(),
            hash: item["record_hash"].to(),
            seq: item["seq"].to(),
        })),
        "dkvsget" => Message::Get {
            keys: fields["keys"].each(|key| key.text().into()),
            hashes: fields["record_hashes"].to(),
        },
        "dkvsdata" => Message::Data {
            records: fields["records"].each(Vector::record),
            not_found: fields["not_found"].to(),
        },
        "dkvssyncreq" => Message::SyncRequest(SyncRequest {
            session: fields["session_id"].to(),
            cursor: fields["cursor"].bytes(),
            limit: fields["limit"].to(),
            filters: fields["filters"].each(filter),
        }),
        "dkvssyncres" => Message::SyncResponse(page(fields)),
        other => panic!("unknown command {other}"),
    }
}

fn version(fields: &Value) -> Version {
    let address = |fields: &Value| Address {
        services: fields["services"].to(),
        ip: fields["ip"].to(),
        port: fields["port"].to(),
    };
    Version {
        protocol: fields["protocol_version"].to(),
        services: fields["services"].to(),
        timestamp: fields["timestamp"].to(),
        receiver: address(&fields["addr_recv"]),
        sender: address(&fields["addr_from"]),
        nonce: fields["nonce"].to(),
        user_agent: fields["user_agent"].text().into(),
        height: fields["last_block"].to(),
        relay: fields["relay"].to(),
        validator_id: fields["validator_id"].text().into(),
    }
}

fn filter(fields: &Value) -> RawFilter {
    RawFilter { kind: fields["type"].text().into(), target: fields["target"].text().into() }
}

fn page(fields: &Value) -> SyncPage {
    SyncPage {
        session: fields["session_id"].to(),
        records: fields["records"].each(Vector::record),
        next_cursor: fields["next_cursor"].bytes(),
        done: fields["done"].to(),
        root: fields["root"].to(),
        signature: fields["signature"].bytes(),
    }
}
