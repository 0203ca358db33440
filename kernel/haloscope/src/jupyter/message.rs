//! Signed messages, to and from their frames.

use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use uuid::Uuid;
use zeromq::ZmqMessage;

const DELIMITER: &[u8] = b"<IDS|MSG>";

/// A request whose signature has been checked.
#[derive(Clone, Debug, Default)]
pub struct Request {
    identities: Vec<Bytes>,
    pub header: Value,
    pub content: Value,
}

impl Request {
    pub fn kind(&self) -> &str {
        self.header["msg_type"].as_str().unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Codec {
    /// An empty key turns signing off.
    key: Option<Hmac<Sha256>>,
    session: String,
}

impl Codec {
    pub fn new(key: &str) -> Codec {
        let key = (!key.is_empty())
            .then(|| Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes any key"));
        Codec { key, session: Uuid::new_v4().to_string() }
    }

    fn mac(&self, parts: &[Bytes]) -> Option<Hmac<Sha256>> {
        Some(parts.iter().fold(self.key.clone()?, Mac::chain_update))
    }

    pub fn decode(&self, frames: ZmqMessage) -> Result<Request> {
        let mut identities = frames.into_vec();
        let delimiter = identities
            .iter()
            .position(|frame| frame == DELIMITER)
            .context("it has no delimiter")?;
        let frames = identities.split_off(delimiter);
        let [_, signature, header, _, _, content, ..] = frames.as_slice() else {
            bail!("it has too few frames")
        };
        if let Some(mac) = self.mac(&frames[2..6]) {
            let signed =
                hex::decode(signature).is_ok_and(|signature| mac.verify_slice(&signature).is_ok());
            ensure!(signed, "its signature is wrong");
        }
        let header = serde_json::from_slice(header).context("its header is not JSON")?;
        let content = serde_json::from_slice(content).context("its content is not JSON")?;
        let request = Request { identities, header, content };
        ensure!(!request.kind().is_empty(), "it has no msg_type");
        Ok(request)
    }

    pub fn reply(&self, request: &Request, content: Value) -> ZmqMessage {
        self.encode(
            request.identities.clone(),
            &request.kind().replace("_request", "_reply"),
            request,
            content,
        )
    }

    pub fn broadcast(&self, kind: &str, parent: &Request, content: Value) -> ZmqMessage {
        self.encode(vec![kind.to_owned().into()], kind, parent, content)
    }

    /// Buffers follow a message's frames, and are not signed.
    pub fn with_buffers(mut message: ZmqMessage, buffers: Vec<Vec<u8>>) -> ZmqMessage {
        buffers.into_iter().for_each(|buffer| message.push_back(buffer.into()));
        message
    }

    fn encode(
        &self,
        mut frames: Vec<Bytes>,
        kind: &str,
        parent: &Request,
        content: Value,
    ) -> ZmqMessage {
        let header = json!({
            "msg_id": Uuid::new_v4().to_string(), "msg_type": kind, "session": self.session, "username": "kernel",
            "date": humantime::format_rfc3339_micros(SystemTime::now()).to_string(), "version": super::PROTOCOL_VERSION,
        });
        let empty = json!({});
        let parent = if parent.header.is_null() { &empty } else { &parent.header };
        let parts = [&header, parent, &empty, &content].map(|part| Bytes::from(part.to_string()));
        let signature = self.mac(&parts).map(|mac| hex::encode(mac.finalize().into_bytes()));
        frames.extend([Bytes::from_static(DELIMITER), signature.unwrap_or_default().into()]);
        frames.extend(parts);
        frames.try_into().expect("there are frames")
    }
}
