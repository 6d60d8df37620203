//! A relay in front of the service, which sees and disturbs what goes over the wire.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc::{self, Receiver},
    thread,
};

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::call;

const MAGIC: &[u8] = b"cubekiln";
const BY_HASH: &str = "/v1/compile/";

pub type Response = Vec<u8>;

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    /// Its JSON, or null for a GET.
    pub body: Value,
    /// Of a binary body.
    pub attachment: Option<Vec<u8>>,
    pub bytes_on_the_wire: usize,
}

/// The relay's URL, and the requests that it gets. `answer` turns the nth of them into an HTTP response.
pub fn start(answer: impl Fn(usize, &Request) -> Response + Send + 'static) -> (String, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (seen, requests) = mpsc::channel();
    thread::spawn(move || {
        for (nth, socket) in listener.incoming().enumerate() {
            let mut socket = BufReader::new(socket.unwrap());
            let request = read_request(&mut socket);
            let response = answer(nth, &request);
            let _ = seen.send(request);
            socket.get_mut().write_all(&response).unwrap();
        }
    });
    (url, requests)
}

fn read_request(socket: &mut impl BufRead) -> Request {
    let head: Vec<_> = socket.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| Some(line.strip_prefix(name)?.to_owned()));
    let mut sent = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut sent).unwrap();
    let (body, attachment) = match header("content-encoding: ") {
        _ if sent.is_empty() => (Value::Null, None),
        Some(_) => decode(io::read_to_string(GzDecoder::new(&sent[..])).unwrap().as_bytes()),
        None => decode(&sent),
    };
    let path = head[0].split(' ').nth(1).unwrap().into();
    Request { path, authorization: header("authorization: "), body, attachment, bytes_on_the_wire: sent.len() }
}

fn decode(body: &[u8]) -> (Value, Option<Vec<u8>>) {
    let Some((length, rest)) = body.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk) else {
        return (serde_json::from_slice(body).unwrap(), None);
    };
    let (json, attachment) = rest.split_at(u64::from_le_bytes(*length) as usize);
    (serde_json::from_slice(json).unwrap(), Some(attachment.into()))
}

fn encode(json: &Value, attachment: Option<&[u8]>) -> Vec<u8> {
    let json = json.to_string().into_bytes();
    match attachment {
        Some(attachment) => [MAGIC, &(json.len() as u64).to_le_bytes(), &json, attachment].concat(),
        None => json,
    }
}

pub fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Response {
    let length = body.as_ref().len();
    let head = format!("HTTP/1.1 {status} \r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

/// As a service that knows no hash, so that a test sees the same requests whatever ran before it.
pub fn forward(request: &Request) -> Response {
    forward_and_edit(request, |_| ())
}

/// The same, after `edit` has changed the answer's JSON.
pub fn forward_and_edit(request: &Request, edit: impl FnOnce(&mut Value)) -> Response {
    if request.path.starts_with(BY_HASH) { response(404, "", "") } else { pass_on(request, edit) }
}

/// The service's own response, to a hash too.
pub fn pass_on(request: &Request, edit: impl FnOnce(&mut Value)) -> Response {
    let body = (!request.body.is_null()).then(|| encode(&request.body, request.attachment.as_deref()));
    let (status, answer) = call(&request.path, body.as_deref());
    let (mut json, attachment) = decode(&answer);
    edit(&mut json);
    response(status, "", encode(&json, attachment.as_deref()))
}

/// `HASH` stands for a hash.
pub fn paths(requests: &Receiver<Request>) -> Vec<String> {
    let shown = |path: String| if path.starts_with(BY_HASH) { format!("{BY_HASH}HASH") } else { path };
    requests.try_iter().map(|request| shown(request.path)).collect()
}
