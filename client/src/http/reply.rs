//! Reads the API server's replies, whole or as a stream of lines.

use std::io::Read;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Response, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use k8s::object::Json;
use k8s::refusal::Refusal;
use k8s::text::{Foreign, Secrets};
use serde::de::DeserializeOwned;

use crate::Error;

/// No page of objects comes near this. It keeps a broken server from using up our memory.
const MAX_REPLY: usize = 512 << 20;

/// How much room a reply gets on the word of its `Content-Length`.
const MAX_RESERVED: u64 = 16 << 20;

pub struct Reply {
    pub body: Bytes,
    /// The texts of the `Warning` headers, as a user may see them.
    pub warnings: Vec<String>,
}

impl Reply {
    pub(super) async fn read(
        response: Response<Incoming>,
        secrets: &Secrets,
    ) -> Result<Self, Error> {
        let (head, mut incoming) = response.into_parts();
        let announced = incoming.size_hint().lower().min(MAX_RESERVED);
        let mut body = BytesMut::with_capacity(announced as usize);
        while read_more(&mut incoming, &mut body).await? {}
        let mut body = body.freeze();
        if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
            let mut inflated = Vec::new();
            let mut decoder = flate2::read::GzDecoder::new(&body[..]).take(MAX_REPLY as u64);
            decoder.read_to_end(&mut inflated).map_err(cut_short)?;
            body = inflated.into();
        }
        if head.status.is_success() {
            return Ok(Self { body, warnings: warnings(&head.headers, secrets) });
        }
        let seconds = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse::<u16>().ok());
        Err(Error::Refused {
            refusal: Box::new(Refusal::new(head.status.as_u16(), &body, secrets)),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds.into())),
        })
    }

    pub fn json(&self) -> Result<Json, Error> {
        parse_json(&self.body)
    }

    /// Reads a reply that has a fixed shape.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(&self.body).map_err(Error::unexpected_json)
    }
}

/// The body of a watch.
pub struct Lines {
    incoming: Incoming,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line break.
    searched: usize,
}

impl Lines {
    pub(super) fn new(incoming: Incoming) -> Self {
        Self { incoming, buffer: BytesMut::new(), searched: 0 }
    }

    /// The next whole line, or `None` at the end. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            if let Some(position) =
                self.buffer[self.searched..].iter().position(|byte| *byte == b'\n')
            {
                let line = self.buffer.split_to(std::mem::take(&mut self.searched) + position + 1);
                return Ok(Some(line.freeze()));
            }
            self.searched = self.buffer.len();
            if !read_more(&mut self.incoming, &mut self.buffer).await? {
                return Ok(None);
            }
        }
    }
}

/// Parses a reply, or a line of one.
pub fn parse_json(bytes: &[u8]) -> Result<Json, Error> {
    k8s::object::parse_json(bytes).map_err(Error::unexpected_json)
}

async fn read_more(incoming: &mut Incoming, buffer: &mut BytesMut) -> Result<bool, Error> {
    let Some(frame) = incoming.frame().await.transpose().map_err(cut_short)? else {
        return Ok(false);
    };
    buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
    if buffer.len() > MAX_REPLY {
        return Err(Error::Unusable(format!(
            "the server's reply is larger than {} MiB",
            MAX_REPLY >> 20
        )));
    }
    Ok(true)
}

fn cut_short(error: impl std::error::Error) -> Error {
    Error::Interrupted(format!("the API server's reply was cut short: {error}"))
}

/// Each header reads `299 - "text"`.
fn warnings(headers: &HeaderMap, secrets: &Secrets) -> Vec<String> {
    let texts = headers.get_all(header::WARNING).iter().filter_map(|value| {
        let value = String::from_utf8_lossy(value.as_bytes());
        serde_json::from_str::<String>(value.strip_prefix("299 ")?.split_once(' ')?.1).ok()
    });
    texts.map(|text| Foreign::from(text).show(secrets)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_replies_parse_up_to_the_limit() {
        let nested = |depth| format!("{}\"[[\\\"\"{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse_json(nested(200).as_bytes()).is_ok());
        assert!(parse_json(nested(100_000).as_bytes()).is_err());
    }
}
