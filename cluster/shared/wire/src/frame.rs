//! Messages on a byte stream: a 32-bit length, then MessagePack.

use std::io::{self, ErrorKind, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bounds what a peer can make us allocate.
pub const LARGEST_MESSAGE: usize = 64 << 20;
/// Above the deepest expression, and within the stack of a thread.
const DEEPEST: usize = 320;

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = vec![0; 4];
    rmp_serde::encode::write_named(&mut frame, message).map_err(io::Error::other)?;
    let length = checked(frame.len() - 4)? as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    stream.write_all(&frame)?;
    stream.flush()
}

/// The next message, or `None` once the peer has closed the stream.
pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<Option<T>> {
    let mut length = [0; 4];
    match stream.read_exact(&mut length).map_err(|error| (error.kind(), error)) {
        Err((ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset, _)) => return Ok(None),
        other => other.map_err(|(_, error)| error)?,
    }
    let mut body = vec![0; checked(u32::from_le_bytes(length) as usize)?];
    stream.read_exact(&mut body)?;
    let mut decoder = rmp_serde::Deserializer::from_read_ref(&body);
    decoder.set_max_depth(DEEPEST);
    T::deserialize(&mut decoder).map(Some).map_err(io::Error::other)
}

/// Each message until the stream closes or breaks.
pub fn incoming<T: DeserializeOwned>(stream: impl Read) -> impl Iterator<Item = T> {
    let mut stream = io::BufReader::new(stream);
    std::iter::from_fn(move || receive(&mut stream).ok().flatten())
}

fn checked(length: usize) -> io::Result<usize> {
    if length > LARGEST_MESSAGE {
        let cause = format!("a message of {length} bytes is over the limit of {LARGEST_MESSAGE}");
        return Err(io::Error::new(ErrorKind::InvalidData, cause));
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use haloscope_base::Finding;

    use super::*;

    #[test]
    fn messages_arrive_whole_and_in_order() {
        let place = haloscope_base::Location { file: "a.c".into(), line: 3 };
        let sent =
            [Finding::error("a", "b").see("c", place).with("x", 1.5), Finding::error("d", "")];
        let mut stream = Vec::new();
        sent.iter().for_each(|finding| send(&mut stream, finding).unwrap());
        assert_eq!(incoming::<Finding>(&stream[..]).collect::<Vec<_>>(), sent);
    }

    #[test]
    fn an_oversized_length_is_refused_before_anything_is_allocated() {
        let error = receive::<u8>(&mut &u32::MAX.to_le_bytes()[..]).unwrap_err();
        assert!(error.to_string().contains("over the limit"));
    }

    #[test]
    fn fuzz_frames() {
        use crate::{Notice, Request};
        fn framed(message: &impl Serialize) -> Vec<u8> {
            let mut stream = Vec::new();
            send(&mut stream, message).unwrap();
            stream
        }
        let finding = Finding::error("a", "b").with("x", [[1.5]]);
        let query = crate::arrays::Query::Describe {
            ranks: 3.into(),
            integers: vec!["n".into()],
            operands: vec![],
        };
        let samples = [
            framed(&Notice::Event(
                1,
                haloscope_base::Event::Finding { key: "k".into(), finding: Some(finding.into()) },
            )),
            framed(&Notice::Output {
                rank: 0,
                stream: crate::Stream::Stdout,
                bytes: b"text".to_vec().into(),
            }),
            framed(&Request { id: 1, query: crate::Query::Arrays(query) }),
        ];
        haloscope_fuzz::bytes(&samples, |bytes| {
            // With its length mended too, or most damage would end there.
            let body = bytes.get(4..).unwrap_or_default();
            for stream in [bytes, &[&(body.len() as u32).to_le_bytes(), body].concat()] {
                incoming::<Notice>(stream).for_each(drop);
                incoming::<Request>(stream).for_each(drop);
            }
        });
    }

    #[test]
    fn an_oversized_message_is_refused_before_any_of_it_is_sent() {
        let mut stream = Vec::new();
        let error = send(&mut stream, &"a".repeat(LARGEST_MESSAGE)).unwrap_err();
        assert!(error.to_string().contains("over the limit") && stream.is_empty());
    }

    #[test]
    fn deep_nesting_is_refused() {
        let body = [vec![0x91; 100_000], vec![0]].concat();
        let stream = [&(body.len() as u32).to_le_bytes(), &body[..]].concat();
        assert!(receive::<serde::de::IgnoredAny>(&mut &stream[..]).is_err());
    }
}
