//! Frames beyond the vectors: limits, damaged input and skipped payloads.

use sealkv::{
    record::{DecodeError, Fields, Hash, Record, Signer},
    wire::{
        Command, FrameError, Header, InvItem, Message, RawFilter, Skip, SyncPage, SyncRequest,
        Version,
    },
};

const MAGIC: u32 = 0x4c41_4553;

fn frame(message: &Message) -> Vec<u8> {
    let mut frame = Vec::new();
    message.write_frame(MAGIC, &mut frame);
    frame
}

fn payload(message: &Message) -> Vec<u8> {
    frame(message).split_off(Header::BYTES)
}

fn header(command: &str, length: usize, checksum: &[u8]) -> [u8; Header::BYTES] {
    let name = format!("{command:\0<12}");
    let length = u32::try_from(length).unwrap().to_le_bytes();
    [&MAGIC.to_le_bytes(), name.as_bytes(), &length, &checksum[..4]].concat().try_into().unwrap()
}

/// Reads `payload` under a true header.
fn read(command: impl ToString, payload: &[u8]) -> Result<Option<Message>, FrameError> {
    let header = header(&command.to_string(), payload.len(), Hash::double(payload).as_ref());
    Message::from_frame(&[&header, payload].concat(), MAGIC)
}

fn record(value_bytes: usize) -> Record {
    Record::new(Fields { value: &vec![7; value_bytes], ..Fields::default() }).unwrap()
}

fn request() -> SyncRequest {
    SyncRequest { session: 1, cursor: vec![2; 3], limit: 4, filters: vec![filter(3, 5)] }
}

fn filter(kind_bytes: usize, target_bytes: usize) -> RawFilter {
    RawFilter { kind: vec![b'k'; kind_bytes], target: vec![b't'; target_bytes] }
}

fn page() -> SyncPage {
    SyncPage {
        session: 1,
        records: vec![record(1), record(2)],
        next_cursor: vec![3; 4],
        done: false,
        root: Hash::of("root"),
        signature: vec![5; 70],
    }
}

fn version(user_agent_bytes: usize, validator_id_bytes: usize) -> Message {
    Message::Version(Box::new(Version {
        protocol: Version::PROTOCOL,
        user_agent: vec![b'u'; user_agent_bytes],
        height: -1,
        validator_id: vec![b'v'; validator_id_bytes],
        ..Version::default()
    }))
}

fn inv(items: usize, key_bytes: usize) -> Message {
    Message::Inv(vec![InvItem { key: vec![b'k'; key_bytes], hash: Hash::of("a"), seq: 9 }; items])
}

fn get(keys: usize, key_bytes: usize, hashes: usize) -> Message {
    Message::Get { keys: vec![vec![b'k'; key_bytes]; keys], hashes: vec![Hash::of("a"); hashes] }
}

fn data(records: usize, value_bytes: usize, hashes: usize) -> Message {
    let not_found = vec![Hash::of("a"); hashes];
    Message::Data { records: vec![record(value_bytes); records], not_found }
}

fn one_of_each() -> [Message; 11] {
    [
        version(5, 66),
        Message::Verack,
        Message::SendAddrV2,
        Message::Ping(1),
        Message::Pong(u64::MAX),
        Message::Notify { event: 1, data: record(300).as_bytes().into() },
        inv(2, 5),
        get(2, 5, 2),
        data(2, 5, 2),
        Message::SyncRequest(request()),
        Message::SyncResponse(page()),
    ]
}

#[test]
fn frames_written_in_a_row_are_read_in_a_row() {
    let mut stream = Vec::new();
    one_of_each().iter().for_each(|message| message.write_frame(MAGIC, &mut stream));
    let mut rest = &stream[..];
    for message in one_of_each() {
        let header = rest.split_off(..Header::BYTES).unwrap().try_into().unwrap();
        let header = Header::parse(header, MAGIC).unwrap();
        assert_eq!(header.decode(rest.split_off(..header.length).unwrap()), Ok(Some(message)));
    }
    assert!(rest.is_empty());
}

#[test]
fn a_frame_that_is_cut_short_or_altered_is_not_read() {
    for frame in one_of_each().iter().map(frame) {
        for index in 0..frame.len() {
            let cut = Message::from_frame(&frame[..index], MAGIC).unwrap_err();
            assert!(matches!(cut, FrameError::ShortHeader | FrameError::WrongLength { .. }));

            let mut altered = frame.clone();
            altered[index] ^= 0x80;
            match (index, Message::from_frame(&altered, MAGIC)) {
                (0..4, Err(FrameError::WrongMagic { .. }))
                | (4..16, Ok(None))
                | (16..20, Err(FrameError::TooLong { .. } | FrameError::WrongLength { .. }))
                | (20.., Err(FrameError::WrongChecksum)) => {}
                other => panic!("{other:?}"),
            }
        }
    }
}

#[test]
fn a_payload_may_end_early_only_before_an_optional_field() {
    for message in one_of_each() {
        let (command, payload) = (message.command(), payload(&message));
        let reads = |end: &usize| read(command, &payload[..*end]).is_ok();
        let expected: &[usize] = match command {
            Command::Version => &[46, 72, 80, 86, 90, 91],
            Command::SyncRequest => &[16],
            _ => &[],
        };
        assert_eq!((0..payload.len()).filter(reads).collect::<Vec<_>>(), expected, "{command}");
    }
}

#[test]
fn only_a_version_may_have_bytes_after_its_last_field() {
    for message in one_of_each() {
        let command = message.command();
        let read = read(command, &[payload(&message), vec![0]].concat());
        assert_eq!(read.ok().flatten(), (command == Command::Version).then_some(message));
    }
}

#[test]
fn each_list_and_field_may_reach_its_limit_and_no_more() {
    use Message::{SyncRequest as Request, SyncResponse as Response};
    type Fill = fn(usize) -> Message;
    let limits: [(usize, Fill); 16] = [
        (256, |n| version(n, 0)),
        (256, |n| version(0, n)),
        (Record::MAX_BYTES, |n| Message::Notify { event: 1, data: vec![0; n] }),
        (1024, |n| inv(n, 1)),
        (256, |n| inv(1, n)),
        (1024, |n| get(n, 1, 0)),
        (256, |n| get(1, n, 0)),
        (1024, |n| get(0, 0, n)),
        (200, |n| data(n, 1, 0)),
        (1024, |n| data(0, 0, n)),
        (512, |n| Request(SyncRequest { cursor: vec![0; n], ..request() })),
        (256, |n| Request(SyncRequest { filters: vec![filter(1, 1); n], ..request() })),
        (16, |n| Request(SyncRequest { filters: vec![filter(n, 256)], ..request() })),
        (200, |n| Response(SyncPage { records: vec![record(1); n], ..page() })),
        (512, |n| Response(SyncPage { next_cursor: vec![0; n], ..page() })),
        (256, |n| Response(SyncPage { signature: vec![0; n], ..page() })),
    ];
    for (limit, fill) in limits {
        assert_eq!(Message::from_frame(&frame(&fill(limit)), MAGIC), Ok(Some(fill(limit))));
        let over = fill(limit + 1);
        let error = DecodeError::OverLimit { found: limit as u64 + 1, limit };
        let expected = FrameError::Malformed { command: over.command(), error };
        assert_eq!(Message::from_frame(&frame(&over), MAGIC), Err(expected));
    }
}

#[test]
fn messages_that_are_full_in_every_way_fit_their_frames() {
    let value_bytes = Record::MAX_BYTES - 47;
    assert_eq!(record(value_bytes).as_bytes().len(), Record::MAX_BYTES);
    let (cursor, filters) = (vec![0; 512], vec![filter(16, 256); 256]);
    let records = vec![record(value_bytes); 200];
    for message in [
        inv(1024, 256),
        get(1024, 256, 1024),
        data(200, value_bytes, 1024),
        Message::SyncResponse(SyncPage { records, next_cursor: cursor.clone(), ..page() }),
        Message::SyncRequest(SyncRequest { cursor, filters, ..request() }),
    ] {
        let read = Message::from_frame(&frame(&message), MAGIC).unwrap();
        assert!(read.as_ref() == Some(&message), "{}", message.command());
    }
}

#[test]
fn an_overlong_payload_is_refused_by_its_header_alone() {
    for (command, limit) in [
        ("version", 358),
        ("verack", 0),
        ("ping", 8),
        ("dkvsnotify", 16_394),
        ("dkvsinv", 312_329),
        ("dkvsget", 304_146),
        ("dkvsdata", 4_000_000),
        ("dkvssyncreq", 74_782),
        ("dkvssyncres", 4_000_000),
        ("mineblock", 32 << 20),
    ] {
        let parse = |length| Header::parse(&header(command, length, &[0; 4]), MAGIC);
        assert_eq!(parse(limit).unwrap().length, limit);
        assert_eq!(parse(limit + 1), Err(FrameError::TooLong { length: limit + 1, limit }));
    }
}

#[test]
fn only_an_exact_name_is_a_known_command() {
    assert_eq!(read("ping", &[0; 8]), Ok(Some(Message::Ping(0))));
    for name in ["", "PING", "ping ", "ping\0x", "\0ping", "notify", "getheaders"] {
        assert_eq!(read(name, &[0; 8]), Ok(None), "{name:?}");
    }
}

#[test]
fn a_skipped_payload_is_checked_however_it_arrives() {
    let stream: Vec<u8> = (0..=255).collect();
    let header = header("mineblock", 200, Hash::double(&stream[..200]).as_ref());
    let header = Header::parse(&header, MAGIC).unwrap();
    for piece_bytes in [1, 7, 200, 256] {
        let (mut skip, mut taken) = (Skip::new(&header), 0);
        for piece in stream.chunks(piece_bytes) {
            taken += skip.feed(piece);
            assert_eq!(skip.finish(), (taken == 200).then_some(Ok(())));
        }
        assert_eq!(taken, 200);
    }
    let mut skip = Skip::new(&header);
    skip.feed(&stream[1..]);
    assert_eq!(skip.finish(), Some(Err(FrameError::WrongChecksum)));
}

#[test]
fn a_page_signature_binds_the_source_the_network_and_the_request() {
    let [source, stranger] = [1, 2].map(|byte| Signer::from_secret(&[byte; 32]).unwrap());
    let signature = source.sign_digest(page().signing_digest(MAGIC, &request()));
    let (page, key) = (SyncPage { signature, ..page() }, source.public_key());
    assert!(page.is_signed_by(&key, MAGIC, &request()));
    assert!(!page.is_signed_by(&stranger.public_key(), MAGIC, &request()));
    assert!(!page.is_signed_by(&key, MAGIC + 1, &request()));
    for other in [
        SyncRequest { session: 2, ..request() },
        SyncRequest { cursor: Vec::new(), ..request() },
        SyncRequest { filters: Vec::new(), ..request() },
        SyncRequest { filters: vec![filter(3, 6)], ..request() },
    ] {
        assert!(!page.is_signed_by(&key, MAGIC, &other), "{other:?}");
    }
}
