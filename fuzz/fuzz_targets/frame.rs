//! Any bytes, read as a frame and as the payload of a command that the first byte picks.

#![no_main]

use sealkv::{
    record::Hash,
    wire::{Command, Header, Message, Skip},
};

const MAGIC: u32 = 0x4c41_4553;
const COMMANDS: [Command; 11] = [
    Command::Version,
    Command::Verack,
    Command::SendAddrV2,
    Command::Ping,
    Command::Pong,
    Command::Notify,
    Command::Inv,
    Command::Get,
    Command::Data,
    Command::SyncRequest,
    Command::SyncResponse,
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(Some(message)) = Message::from_frame(bytes, MAGIC) {
        round_trips(&message);
    }

    // A fuzzer seldom finds a checksum, so the payload gets a true header.
    let [choice, payload @ ..] = bytes else { return };
    let command = COMMANDS[usize::from(*choice) % COMMANDS.len()];
    let checksum = *Hash::double(payload).as_bytes().first_chunk().unwrap();
    let header = Header { command: Some(command), length: payload.len(), checksum };

    let mut skip = Skip::new(&header);
    payload.chunks(7).for_each(|piece| assert_eq!(skip.feed(piece), piece.len()));
    assert_eq!(skip.finish(), Some(Ok(())));

    if payload.len() <= command.max_payload()
        && let Ok(Some(message)) = header.decode(payload)
    {
        assert_eq!(message.command(), command);
        round_trips(&message);
    }
});

fn round_trips(message: &Message) {
    let mut frame = Vec::new();
    message.write_frame(MAGIC, &mut frame);
    assert_eq!(Message::from_frame(&frame, MAGIC).unwrap().as_ref(), Some(message));
}
