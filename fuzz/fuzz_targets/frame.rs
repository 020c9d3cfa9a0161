//! Any bytes, read as a frame: as they are, and under a true header.

#![no_main]

use sealkv::wire::{Header, Message, Skip};
use sealkv_fuzz::protocol::{MAGIC, frame_of, mended};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let frame = mended(bytes);
    if Message::from_frame(bytes, MAGIC).is_ok() {
        assert_eq!(bytes, frame, "a false header was taken");
    }
    let Some((header, payload)) = frame.split_first_chunk() else { return };
    let Ok(header) = Header::parse(header, MAGIC) else { return };

    let mut skip = Skip::new(&header);
    payload.chunks(7).for_each(|piece| assert_eq!(skip.feed(piece), piece.len()));
    assert_eq!(skip.finish(), Some(Ok(())));

    let Ok(Some(message)) = header.decode(payload) else { return };
    assert_eq!(Some(message.command()), header.command);
    let written = frame_of(&message);
    assert_eq!(Message::from_frame(&written, MAGIC), Ok(Some(message.clone())));

    // The protocol lets these leave fields out, or spell `true` in many ways.
    if !matches!(message, Message::Version(_) | Message::SyncRequest(_) | Message::SyncResponse(_))
    {
        assert_eq!(written, frame, "a message has one encoding");
    }
});
